// The view lives in the address, so that it can be sent on and the back button works.

import { byId } from "elements";

const FIELDS = [
  "process",
  "thread",
  "event",
  "state",
  "time",
  "against",
  "drag",
  "frames",
  "fold",
  "compare",
  "view",
  "widths",
  "search",
  "table",
  "sort",
  "method",
  "theme",
  "zoom",
  "skip",
];

/** The fields that leave the order of the graph's frames as it is. */
const BESIDE_THE_GRAPH = ["search", "table", "sort", "method", "theme", "compare", "drag"];

/** What the page shows. Each field is a string, and empty by default. */
export let view = readAddress();
let show;
let zoomFor;

/**
 * Calls `listener` now and after every change. After Back it is told where the graph was, and in
 * the middle of a drag that this is a preview. `carryZoom` gives the zoom for a view that shows other
 * frames than the present one.
 */
export function followView(listener, carryZoom) {
  show = listener;
  zoomFor = carryZoom;
  addEventListener("popstate", () => {
    // The theme is the reader's taste and no step, so Back leaves it alone.
    view = { ...readAddress(), theme: view.theme };
    history.replaceState(history.state, "", addressOf(view));
    show({ graphScroll: history.state?.graphScroll });
  });
  show();
}

/**
 * Changes the view, as a step that the back button undoes. Changes that follow each other with the
 * same `gesture`, such as the letters of a search, are one step.
 */
export function go(changes, gesture) {
  view = changed(changes);
  const address = addressOf(view);
  if (gesture && gesture === history.state?.gesture) {
    history.replaceState(history.state, "", address);
  } else if (address !== (location.hash || "#")) {
    history.replaceState({ graphScroll: byId("graph").scrollTop }, "");
    history.pushState({ gesture }, "", address);
  }
  show();
}

/** Changes the view, but not yet the address: for the middle of a drag. */
export function preview(changes) {
  view = changed(changes);
  show({ isPreview: true });
}

export function setTheme(theme) {
  view = changed({ theme });
  history.replaceState(history.state, "", addressOf(view));
  show();
}

function changed(changes) {
  // What a zoom skips belongs to one order of frames.
  const keepsOrder = Object.keys(changes).every((name) => BESIDE_THE_GRAPH.includes(name));
  const next = { ...view, ...(keepsOrder ? {} : { skip: "" }), ...changes };
  const isRefolded = next.frames !== view.frames || next.fold !== view.fold;
  return isRefolded ? { ...next, zoom: zoomFor(next) } : next;
}

function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(FIELDS.map((name) => [name, fields.get(name) ?? ""]));
}

function addressOf(fields) {
  const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  return `#${query}`.replaceAll("%2C", ","); // so that a range can be read, and copied to --time
}

/** A few letters that stand for a method in the path of a zoom, on any page: its key's FNV hash. */
export function shortKey(key) {
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  return (hash >>> 0).toString(36);
}
