// What a frame says when it is pointed at or has the focus.

import { byId, element, refill } from "elements";
import { counted, percent } from "figures";
import { CODE_NAMES, nameElement, placeOf, swatch } from "names";

const PLACES_LISTED = 3;
const GAP = 12;

export function hideTooltip() {
  byId("tooltip").hidden = true;
}

export function explainRest(boxes, figures) {
  const share = boxes.reduce((sum, box) => sum + figures.share(box.amount), 0);
  refill(
    byId("tooltip"),
    element("h3", {}, `${counted(boxes.length, "narrow frame")} · ${percent(share)}`),
    "Zoom in to see them.",
  );
}

export function explainBox(box, figures) {
  const { profile } = box.tree.measure;
  const { amount } = box;
  const inWords = (share, samples, weight) => [
    element("b", {}, percent(share)),
    ` · ${counted(samples, "sample")} · ${figures.weightText(weight)}`,
  ];
  const now = (one) => inWords(figures.share(one), one.samples, one.weight);
  const rows = [["Total", now(amount)]];
  if (box.parent && !box.tree.inverted) rows.push(["Self", now(box.self)]);
  if (profile.hasBase) {
    const doubt = figures.trend(amount) === "same" ? " · no clear change" : "";
    rows.push(["Base", inWords(figures.baseShare(amount), amount.baseSamples, amount.baseWeight)]);
    rows.push(["Change", [element("b", {}, figures.changeText(amount)), doubt]]);
  }
  const places = placesOf(box);
  if (places.length) rows.push([places.length > 1 ? "Lines" : "Line", places]);
  refill(
    byId("tooltip"),
    element("h3", {}, box.parent ? nameElement(profile.methods[box.method].name) : "All"),
    box.parent && element("p", {}, kindOf(box)),
    element(
      "dl",
      {},
      rows.flatMap(([term, text]) => [element("dt", {}, term), element("dd", {}, text)]),
    ),
  );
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

function kindOf(box) {
  const { codes, frameCode, methods } = box.tree.measure.profile;
  const counts = box.samplesBy((frame) => codes[frameCode[frame]]);
  const kinds = counts.flatMap(([code, samples]) => [
    swatch(code),
    CODE_NAMES[code],
    counts.length > 1 ? ` ${partOf(box, samples)} ` : "",
  ]);
  const { binary } = methods[box.method];
  return [...kinds, binary && ` in ${binary}`];
}

function placesOf(box) {
  const { profile } = box.tree.measure;
  const all = box.samplesBy((frame) => placeOf(profile, frame));
  const places = all.filter(([place]) => place);
  const listed = places
    .slice(0, PLACES_LISTED)
    .map(([place, samples]) => (all.length > 1 ? `${place} · ${partOf(box, samples)}` : place));
  if (places.length > listed.length) listed.push(`and ${places.length - listed.length} more`);
  return listed.map((text) => element("div", {}, text));
}

function partOf({ amount }, samples) {
  return percent(samples / (amount.samples + amount.baseSamples));
}
