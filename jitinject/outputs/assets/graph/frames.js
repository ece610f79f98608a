// How a cell of the graph looks: its colour, its label, and its name for a screen reader.

import { element } from "elements";
import { counted } from "figures";
import { kindOf } from "kinds";
import { isMarked } from "layout";
import { spellings } from "names";

// In pixels.
const NARROWEST_LABEL = 28;
const LETTER = 6.6;

const FEWEST_LETTERS = 5;
const ARROWS = { grew: "▲ ", shrank: "▼ ", same: "" };

/** `scene` is what the graph shows. */
export function cellElement(cell, scene) {
  const make = cell.rest?.state ? waitElement : cell.rest ? restElement : frameElement;
  const made = make(cell, scene);
  made.style.cssText = `left:${cell.left}px;width:${cell.width}px`;
  return made;
}

/** In a comparison, a wait has the colour of its change, as a frame has. */
function waitElement({ box, rest: { state, words, amount }, width }, { figures, byBase }) {
  const trend = box.measure.hasBase ? figures.trend(amount) : "same";
  const weight = figures.weightText(byBase ? amount.baseWeight : amount.weight);
  const label = `${ARROWS[trend]}${words}  ${weight}`;
  const colour = box.measure.hasBase ? colourOfChange(amount, figures, trend) : state;
  const attributes = {
    type: "button",
    class: `frame wait ${colour}`,
    tabindex: -1,
    "aria-label": label,
  };
  return element("button", attributes, width >= NARROWEST_LABEL && label);
}

function restElement(cell, { found, chosen }) {
  const holdsMatch = found && isMarked(cell, found);
  const holdsChosen = chosen && isMarked(cell, chosen);
  const { boxes, isSqueezed } = cell.rest;
  const name = counted(boxes.length, "narrow frame") + (isSqueezed ? ", not to scale" : "");
  const attributes = {
    type: "button",
    class: classes("narrow", holdsMatch && "found", holdsChosen && "chosen"),
    tabindex: -1,
    "aria-label": holdsMatch ? `${name}, with a match` : name,
  };
  const hasRoom = (name.length + 6) * LETTER < cell.width;
  return element("button", attributes, hasRoom && element("span", {}, name));
}

function frameElement({ box, width }, { zoomed, skip, figures, found, chosen, byBase }) {
  const figure = byBase ? figures.baseText(box.amount) : figures.text(box.amount);
  const trend = box.measure.hasBase ? figures.trend(box.amount) : "same";
  const attributes = {
    type: "button",
    class: classes(
      "frame",
      colourOf(box, figures, trend),
      (box.depth < zoomed.depth || (box === zoomed && skip > 0)) && "outside",
      found && (found.has(box) ? "found" : "not-found"),
      chosen?.has(box) && "chosen",
    ),
    tabindex: box === zoomed ? 0 : -1,
    "aria-label": `${box.named.name}, ${figure}${trend === "same" ? "" : `, ${trend}`}`,
  };
  const label = width >= NARROWEST_LABEL && labelOf(box.named, figure, ARROWS[trend], width);
  return element("button", attributes, label);
}

/** As much as fits, but at least the start of the method's own name. */
function labelOf(method, figure, arrow, width) {
  const { whole, short, bare, place } = spellings(method);
  const fits = (text) => (arrow + text).length * LETTER < width;
  const full = `${whole}  ${figure}`;
  if (place && fits(`${full}  ${place}`)) return [arrow + full, element("span", {}, `  ${place}`)];
  return (
    arrow +
    ([full, `${short}  ${figure}`, short].find(fits) ??
      squeezed(short, bare, width - arrow.length * LETTER))
  );
}

/** Among many `invoke`s, the start of each one's class is what tells them apart. */
function squeezed(short, bare, width) {
  const letters = Math.floor(width / LETTER) - bare.length - 4; // the dots are wide
  return letters < FEWEST_LETTERS ? bare : `${short.slice(0, letters)}…${bare}`;
}

function colourOf(box, figures, trend) {
  const { hasBase, profile } = box.measure;
  if (!box.parent) return "all";
  if (!hasBase) return box.partsBy((frame) => kindOf(profile, frame))[0][0];
  return colourOfChange(box.amount, figures, trend);
}

function colourOfChange(amount, figures, trend) {
  return trend === "same" ? trend : `${trend}-${Math.ceil(3 * figures.strength(amount))}`;
}

function classes(...names) {
  return names.filter(Boolean).join(" ");
}
