// The view lives in the address, so that it can be sent on and the back button works.

const FIELDS = [
  "process",
  "thread",
  "event",
  "compare",
  "view",
  "widths",
  "search",
  "sort",
  "method",
  "theme",
  "zoom",
  "skip",
];

/** Each field is a string, and empty by default. */
export function readView() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(FIELDS.map((name) => [name, fields.get(name) ?? ""]));
}

/** With `replace`, the change is no step of its own for the back button. */
export function writeView(view, replace) {
  const hash = `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
  if (hash === (location.hash || "#")) return;
  if (replace) history.replaceState(null, "", hash);
  else history.pushState(null, "", hash);
}

export const pathText = (methods) => methods.map((method) => method.toString(36)).join(".");

export const pathOf = (text) => text.split(".").map((part) => Number.parseInt(part, 36));
