// How methods and lines are spelled, in full and where there is little room.

import { element } from "elements";

const LONGEST = 500;

// A Java method may be `a.b.C.m`, `a/b/C.m`, `La/b/C;m(I)V`, `La/b/C;::m` or `void a.b.C.m(int)`.
const PACKAGE = /^L?(?:[a-z_][\w$]*[./])+(?=[A-Z_$][\w$]*(?:[.;]|::))/;
const DESCRIPTOR = /^L([\w$/.]+);(?:::)?([^(;]+)(?:\(.*)?$/;
const RETURN_TYPE = /^(?:class )?[\w$.[\]]+ (?=[\w$./]+[.:][\w$<>]+\()/;
const NAMESPACE = /^(?:\w+::)+(?=\w+(?:<.*>)?::)/;
const FOLDER = /(?<=[ :(])(?:file:\/\/)?[\w.@+~/-]*\/(?=[^/ ]+$)/;
const PARAMETERS = /(?<=[\w>])\([^()]*\)(?: const)?$/;

const LANGUAGE = /^(?:JS:[~^+*]?|JSC: |py::|julia::)/;
const PLACE = /(?<=.)(?: \S+:\d+(?::\d+)?|:[^:]+\.py|:<[^:]+>)$/;
const OWNER = /^[\w$.:]*(?:\.|::)(?!cold$)(?=[A-Za-z_$<~][^.:]*$)/;

/** Ever shorter spellings of a name, down to the bare method. */
export function spellings(name) {
  const plain = name.slice(0, LONGEST).replace(DESCRIPTOR, "$1.$2");
  const short = without(plain, [RETURN_TYPE, PARAMETERS, PACKAGE, NAMESPACE, FOLDER]);
  const shorter = without(short, [LANGUAGE, PLACE]).trim() || short;
  // A constructor is better known by its class.
  const bare = /\.(<init>|<clinit>|__init__)$/.test(shorter) ? shorter : without(shorter, [OWNER]);
  return [name, short, shorter, bare];
}

function without(name, parts) {
  return parts.reduce((rest, part) => rest.replace(part, ""), name);
}

/** The whole name. Its package and its place are faint, and give way first. */
export function nameElement(name) {
  const [prefix] = PACKAGE.exec(name) ?? NAMESPACE.exec(name) ?? LANGUAGE.exec(name) ?? [""];
  const rest = name.slice(prefix.length);
  const [suffix] = (rest.length < LONGEST && (PLACE.exec(rest) ?? PARAMETERS.exec(rest))) || [""];
  return partsElement(prefix, rest.slice(0, rest.length - suffix.length), suffix);
}

/** `file:line`, with its folder faint. */
export function placeElement(place) {
  const cut = place.lastIndexOf("/") + 1;
  return partsElement(place.slice(0, cut), place.slice(cut), "");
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
