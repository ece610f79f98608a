// Builds elements. Strings become text and never markup, which is what keeps names harmless.

export const byId = (id) => document.getElementById(id);

/** Attributes and children that are false or null are left out. */
export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (isThere(value)) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter(isThere));
  return made;
}

/** Replaces the children. If one had the focus, the new one with its `data-key` gets it. */
export function refill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...children.flat().filter(isThere));
  if (key) parent.querySelector(`[data-key="${key}"]`)?.focus({ preventScroll: true });
}

function isThere(value) {
  return value !== false && value !== null && value !== undefined;
}
