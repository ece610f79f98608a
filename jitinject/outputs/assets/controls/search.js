// Which frames a search finds: by their method's name, by their file, or by `file:line`.

import { patternOf } from "patterns";

const REGULAR_EXPRESSION = /^\/(.+)\/$/;
const FILE_AND_LINE = /^(.*):(\d+)$/;

/** Null for no search. Otherwise `frames` says for each whether it matches, or there is a `fault`. */
export function search(profile, typed) {
  const text = typed.trim();
  if (!text) return null;
  const source = REGULAR_EXPRESSION.exec(text)?.[1];
  if (!source) return { frames: framesWithText(profile, text.toLowerCase()) };
  try {
    return { frames: framesWithPattern(profile, new RegExp(source, "i")) };
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return {
      fault: `Invalid regular expression: ${error.message.split(": ").at(-1).toLowerCase()}`,
    };
  }
}

function framesWithText(profile, text) {
  const [, end, wantedLine] = FILE_AND_LINE.exec(text) ?? [];
  const files = profile.files.map((file) => file.toLowerCase());
  // With the colon, a search keeps its matches while `tax.js` is typed on to `tax.js:4`.
  const hasText = files.map((file) => file !== "" && `${file}:`.includes(text));
  const hasEnd = files.map((file) => file.endsWith(end));
  const { isOfName, isOfPath } = text.includes("*") ? patternOf(text, "i") : {};
  const isLike = files.map((file) => isOfPath?.(file));
  return framesWhere(
    profile,
    (method) => hasInName(method, text) || isOfName?.(method) || isOfPath?.(method.path),
    (file, line) => hasText[file] || isLike[file] || (line === Number(wantedLine) && hasEnd[file]),
  );
}

/** Parameters count only if the text reaches them from the name, as when a name is pasted. */
function hasInName(method, text) {
  const { name, qualified, short, parameters, path, place, remark } = method;
  const shown = [qualified, `${short} ${place}`, `${short} ${method.package}`, path];
  if (text.includes("(")) {
    shown.push(
      name,
      qualified + parameters,
      `${short}${remark}${parameters} ${place || method.package}`,
    );
  }
  const wanted = text.replace(/\s+/g, " ");
  const isRecordedName = /[ :]/.test(text) && name.toLowerCase().startsWith(text);
  return isRecordedName || shown.some((one) => one.toLowerCase().includes(wanted));
}

function framesWithPattern(profile, pattern) {
  const { files } = profile;
  const isFound = files.map((file) => file !== "" && pattern.test(file));
  return framesWhere(
    profile,
    ({ qualified, short, bare, path }) =>
      [qualified, short, bare, path].some((one) => one !== "" && pattern.test(one)),
    (file, line) => isFound[file] || (line > 0 && pattern.test(`${files[file]}:${line}`)),
  );
}

function framesWhere({ methods, frameMethod, frameFile, frameLine }, hasName, hasPlace) {
  const isNamed = methods.map(hasName);
  return Uint8Array.from(frameMethod, (method, frame) =>
    Boolean(isNamed[method] || hasPlace(frameFile[frame], frameLine[frame])),
  );
}
