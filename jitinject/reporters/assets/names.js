// How methods, lines and kinds of code are spelled.

import { element } from "elements";

export const CODE_NAMES = {
  jit: "JIT code",
  inlined: "Inlined JIT code",
  native: "Native code",
  kernel: "Kernel",
  unknown: "No name",
};

const PACKAGE = /^(?:[a-z_][\w$]*\.)+(?=[A-Z][\w$]*\.)/;
const NAMESPACE = /^(?:\w+::)+(?=\w+(?:<.*>)?::)/;
const FOLDER = /(?<= )(?:file:\/\/)?[\w.@/-]*\/(?=[^/ ]+$)/;
const PARAMETERS = /(?<=\w)\([^()]+\)(?: const)?$/;

/** Without package, namespace, folder and parameters: for where there is little room. */
export function shortName(name) {
  return [PARAMETERS, PACKAGE, NAMESPACE, FOLDER].reduce(
    (rest, part) => rest.replace(part, ""),
    name.slice(0, 500),
  );
}

/** The whole name, with its package or namespace faint. */
export function nameElement(name) {
  const [prefix] = PACKAGE.exec(name) ?? NAMESPACE.exec(name) ?? [""];
  return element(
    "span",
    { class: "name" },
    prefix !== "" && element("span", { class: "prefix" }, prefix),
    element("span", {}, name.slice(prefix.length)),
  );
}

/** `file:line`, or "" if the frame has none. */
export function placeOf(profile, frame) {
  const line = profile.frameLine[frame];
  return line ? `${profile.files[profile.frameFile[frame]]}:${line}` : "";
}

/** The kind of each method's code: "inlined" only if it has no other. */
export function codesOfMethods({ frameMethod, frameCode, codes }) {
  const found = [];
  frameMethod.forEach((method, frame) => {
    if ((found[method] ?? "inlined") === "inlined") found[method] = codes[frameCode[frame]];
  });
  return found;
}

export function swatch(code) {
  return element("i", { class: code, role: "img", "aria-label": CODE_NAMES[code] });
}
