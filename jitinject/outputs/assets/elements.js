// Builds elements. Strings become text and never markup, which is what keeps names harmless.

const DIRECTION_CONTROL = /[\u202a-\u202e\u2066-\u2069]/g;
const RIGHT_TO_LEFT =
  /[\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]+/gu;
const LEFT_TO_RIGHT_MARK = "\u200e";

export const byId = (id) => document.getElementById(id);

/** An attribute that is a function is a listener. What is false or null is left out. */
export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (isThere(value)) made.setAttribute(name, name === "title" ? inOrder(value) : value);
  }
  made.append(...prepared(children));
  return made;
}

/**
 * Replaces the children. If one had the focus, the new one with the same `data-key` gets it, or
 * else the first that can take it.
 */
export function refill(parent, ...children) {
  const hadFocus = parent.contains(document.activeElement);
  const key = document.activeElement?.dataset.key;
  parent.replaceChildren(...prepared(children));
  if (!hadFocus) return;
  const heir =
    parent.querySelector(`[data-key="${key}"]`) ?? parent.querySelector("[tabindex], button");
  heir?.focus({ preventScroll: true });
}

/** A button that looks like a link. */
export function link(text, click) {
  return element("button", { type: "button", class: "quiet", click }, text);
}

function prepared(children) {
  return children
    .flat(Infinity)
    .filter(isThere)
    .map((child) => (typeof child === "string" ? inOrder(child) : child));
}

/** Keeps the parts of a name in their places: a browser would move `:3:14` around Hebrew words. */
function inOrder(text) {
  return text
    .replace(DIRECTION_CONTROL, (control) => `\\u${control.charCodeAt(0).toString(16)}`)
    .replace(RIGHT_TO_LEFT, `$&${LEFT_TO_RIGHT_MARK}`);
}

function isThere(value) {
  return value !== false && value !== null && value !== undefined;
}

/** A text in which `backticks` mark commands and options. */
export function withCode(text) {
  return text.split(/`([^`]*)`/).map((part, at) => (at % 2 ? element("code", {}, part) : part));
}
