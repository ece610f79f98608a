// What a frame says when it is pointed at or has the focus.

import { byId, element, refill } from "elements";
import { counted, percent } from "figures";
import { kindName, kindOf, swatch } from "kinds";
import { isMarked } from "layout";
import { Amount } from "measure";
import { placeOf, titleElements } from "names";

const STATE_MEANINGS = {
  blocked: "The thread could not go on, and used no processor.",
  preempted: "The thread could have run, but the processor was given to another.",
};
const PLACES_LISTED = 3;
/** In pixels. */
const GAP = 12;

export function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** `scene` is what the graph shows. */
export function explainCell(cell, scene) {
  const text = cell.rest?.state ? waitText : cell.rest ? restText : boxText;
  refill(byId("tooltip"), text(cell, scene));
}

/** Below a point, or above it if there is no room; always inside the window. */
export function moveTooltip(x, y) {
  const tooltip = byId("tooltip");
  tooltip.hidden = false;
  const { width, height } = tooltip.getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  const left = Math.max(Math.min(x + GAP, clientWidth - width - GAP), 0);
  const top = y + GAP + height < clientHeight ? y + GAP : Math.max(y - 2 * GAP - height, 0);
  tooltip.style.translate = `${Math.round(left)}px ${Math.round(top)}px`;
}

function waitText({ rest: { state, words, amount } }, { figures, byBase }) {
  const weight = figures.weightText(byBase ? amount.baseWeight : amount.weight);
  return [element("h3", {}, `${capitalised(words)} · ${weight}`), STATE_MEANINGS[state]];
}

function restText(cell, { figures, byBase, found }) {
  const { boxes } = cell.rest;
  const amount = Amount.sum(boxes.map((box) => box.amount));
  const figure = byBase ? `${figures.baseText(amount)} of the base` : figures.text(amount);
  return [
    element("h3", {}, `${counted(boxes.length, "narrow frame")} · ${figure}`),
    found && isMarked(cell, found) ? "Zoom in to see the match." : "Zoom in to see them.",
  ];
}

function boxText({ box }, { figures }) {
  const { profile, hasBase } = box.measure;
  const { amount } = box;
  const inWords = (share, samples, weight) => [
    element("b", {}, percent(share)),
    figures.sizes(samples, weight).map((text) => ` · ${text}`),
  ];
  const now = (one) => inWords(figures.share(one), one.samples, one.weight);
  const rows = [[titleOfAmount(box), now(amount)]];
  if (box.parent && !box.isInverted) rows.push(["Self", now(box.sum(box.measure.self))]);
  for (const { words, self, total } of box.measure.waits) {
    const wait = box.sum(box.isInverted ? self : total);
    if (wait.weight) rows.push([capitalised(words), now(wait)]);
  }
  if (hasBase) {
    const doubt = figures.trend(amount) === "same" ? " · no clear change" : "";
    rows.push(["Base", inWords(figures.baseShare(amount), amount.baseSamples, amount.baseWeight)]);
    rows.push(["Change", [element("b", {}, figures.changeText(amount)), doubt]]);
  }
  const places = placesOf(box);
  if (places.length) rows.push([places.length > 1 ? "Lines" : "Line", places]);
  const terms = rows.map(([term, text]) => [element("dt", {}, term), element("dd", {}, text)]);
  const binary = profile.methods[box.method]?.binary;
  return [
    titleElements("h3", box.named),
    box.parent && element("p", {}, kindsOf(box), binary && ` in ${binary}`),
    element("dl", {}, terms),
  ];
}

/** An inverted graph divides the self time of its first row among the callers. */
function titleOfAmount({ isInverted, depth }) {
  if (!isInverted || depth === 0) return "Total";
  return depth === 1 ? "Self" : "Via this caller";
}

function kindsOf(box) {
  const parts = box.partsBy((frame) => kindOf(box.measure.profile, frame));
  return parts.map(([kind, part]) => [
    swatch(kind),
    kindName(kind),
    parts.length > 1 && ` ${percent(part)} `,
  ]);
}

function placesOf(box) {
  const parts = box.partsBy((frame) => placeOf(box.measure.profile, frame));
  const places = parts.filter(([place]) => place);
  const listed = places
    .slice(0, PLACES_LISTED)
    .map(([place, part]) => (parts.length > 1 ? `${place} · ${percent(part)}` : place));
  if (places.length > listed.length) listed.push(`and ${places.length - listed.length} more`);
  return listed.map((text) => element("div", {}, text));
}

function capitalised(text) {
  return text[0].toUpperCase() + text.slice(1);
}
