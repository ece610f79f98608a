// Puts the parts of a method's name, and of a line's, together for the room that there is.

import { element } from "elements";

const LONGEST = 1000;

/** Ever shorter spellings of a method: `whole`, `short` and `bare`. Its `place` stands apart. */
export function spellings({ qualified, parameters, short, bare, place, remark }) {
  return { whole: qualified + parameters + remark, short: short + remark, bare, place };
}

/** The name for a row of a table. Its package and its place follow it faintly, and give way. */
export function nameElement(method) {
  const { short, remark, parameters } = method;
  const aside = method.place || method.package;
  return partsElement("", short + remark, aside ? `${parameters}  ${aside}` : parameters);
}

/** A heading with the short name, and below it the name as it was recorded. */
export function titleElements(tag, method) {
  const { short } = spellings(method);
  return [
    element(tag, { tabindex: -1 }, short),
    short !== method.name && element("p", { class: "recorded" }, method.name.slice(0, LONGEST)),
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
