// How methods and lines are spelled, in full and where there is little room.

import { element } from "elements";

const LONGEST = 500;

// A Java method may be `a.b.C.m`, `a/b/C.m`, `La/b/C;m(I)V`, `La/b/C;::m` or `void a.b.C.m(int)`.
const PACKAGE = /^L?(?:[a-z_][\w$]*[./])+(?=[A-Z_$][\w$]*(?:[.;]|::))/;
const DESCRIPTOR = /^L([\w$/.]+);(?:::)?([^(;]+)(?:\(.*)?$/;
const RETURN_TYPE = /^(?:class )?[\w$.[\]]+ (?=[\w$./]+[.:][\w$<>]+\()/;
const NAMESPACE = /^(?:\w+::)+(?=\w+(?:<.*>)?::)/;
const PARAMETERS = /(?<=[\w>])\([^()]*\)(?: const)?$/;

const LANGUAGE = /^(?:JS:[~^+*]?|JSC: |py::|julia::)/;
/** V8 writes ` file:line:column` after a name, and Python `:file`. */
const PLACE = /(?: (\S+:\d+(?::\d+)?)|:([^:]+\.py|<[^:]+>))$/;
const OUTER_FOLDERS = /^.*\/(?=[^/]+\/[^/]+$)/;
const STANDS_FOR_ITS_FOLDER = /\/(?:__\w+__|index)\.[^/]+$/;
/** What the pairing of runs may add to a name. */
const REMARK = / (?:\[base\]|and \d+ more)$/;
const OWNER = /^[\w$.:]*(?:\.|::)(?!cold$)(?=[A-Za-z_$<~][^.:]*$)/;

/** Ever shorter spellings of a name: `whole`, `short` and `bare`. Its `place` stands apart. */
export function spellings(name) {
  const { whole, place, remark } = apart(name);
  const plain = whole.replace(DESCRIPTOR, "$1.$2");
  const short = without(plain, [RETURN_TYPE, PARAMETERS, PACKAGE, NAMESPACE]) || whole;
  // A constructor is better known by its class.
  const bare = /\.(<init>|<clinit>|__init__)$/.test(short) ? short : without(short, [OWNER]);
  return { whole: whole + remark, short: short + remark, bare, place };
}

/** The name without its language, its place and a remark; the end of that place; the remark. */
function apart(name) {
  if (name.length > LONGEST) return { whole: `${name.slice(0, LONGEST)}…`, place: "", remark: "" };
  const [remark] = REMARK.exec(name) ?? [""];
  const rest = without(name, [LANGUAGE, REMARK]);
  const found = PLACE.exec(rest);
  if (!found) return { whole: rest || name, place: "", remark };
  const place = (found[1] ?? found[2]).replace(OUTER_FOLDERS, "");
  const own = rest.slice(0, found.index);
  if (own && own !== "<module>") return { whole: own, place, remark };
  // Code without a name of its own is known by its file.
  const file = STANDS_FOR_ITS_FOLDER.test(place) ? place : place.split("/").at(-1);
  return { whole: `${own || "(anonymous)"} ${file}`, place: "", remark };
}

function without(name, parts) {
  return parts.reduce((rest, part) => rest.replace(part, ""), name);
}

/** The name for a row of a table. Its package and its place follow it faintly, and give way. */
export function nameElement(name) {
  const { whole, place, remark } = apart(name);
  const [prefix] = PACKAGE.exec(whole) ?? NAMESPACE.exec(whole) ?? [""];
  const [parameters] = PARAMETERS.exec(whole) ?? [""];
  const main = whole.slice(prefix.length, whole.length - parameters.length);
  const aside = place || prefix.replace(/[.:/]+$/, "");
  return partsElement("", main + remark, aside ? `${parameters}  ${aside}` : parameters);
}

/** A heading with the short name, and below it the name as it was recorded. */
export function titleElements(tag, name) {
  const { short } = spellings(name);
  return [
    element(tag, { tabindex: -1 }, short),
    short !== name && element("p", { class: "recorded" }, name),
  ];
}

/** `file:line`, with its folder faint. */
export function placeElement(place) {
  const cut = place.lastIndexOf("/") + 1;
  return partsElement(place.slice(0, cut), place.slice(cut), "");
}

/** `file:line` without its folder, and faintly the method that it lies in. */
export function lineElement(place, method) {
  const made = partsElement("", place.split("/").at(-1), `  ${spellings(method).short}`);
  made.title = place;
  return made;
}

function partsElement(prefix, main, suffix) {
  return element(
    "span",
    { class: "name" },
    prefix !== "" && element("span", { class: "prefix" }, prefix),
    element("span", { class: "main" }, main),
    suffix !== "" && element("span", { class: "suffix" }, suffix),
  );
}

/** `file:line`, or "" if the frame has none. */
export function placeOf(profile, frame) {
  const line = profile.frameLine[frame];
  return line ? `${profile.files[profile.frameFile[frame]]}:${line}` : "";
}
