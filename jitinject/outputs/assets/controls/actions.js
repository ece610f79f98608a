// What the reader can do from more than one place. Each action only changes the view.

import { go, setTheme, view } from "address";
import { byId } from "elements";

/** `skip` leaves out so many of the box's widest children. */
export function zoomTo(box, skip) {
  const method = box.measure.profile.methods[box.method];
  go({ zoom: box.path, skip: skip ? String(skip) : "", method: method?.key ?? "" });
}

export function zoomOut({ zoomed, skip }) {
  zoomTo(skip ? zoomed : (zoomed.parent ?? zoomed));
}

export function showAll() {
  go({ zoom: "" });
}

export function invert(isInverted) {
  go({ view: isInverted ? "inverted" : "", zoom: "" });
}

/** The panel follows a search, by showing the first method that it finds. */
export function searchFor(text, gesture) {
  go({ search: text, method: "" }, gesture);
}

export function chooseMethod({ key }) {
  go({ method: key });
  byId("method").firstChild.scrollIntoView({ block: "nearest" });
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  setTheme((view.theme || system) === "dark" ? "light" : "dark");
}
