// Draws the timeline's lanes, the strip that shows when something ran, and the axis.

import { LANES } from "activity";
import { byId, element, refill } from "elements";
import { compact, isTime } from "figures";
import { spellings } from "names";

const SVG = "http://www.w3.org/2000/svg";
const MOST_TICKS = 10;

export function drawLanes(activity, event) {
  const { lanes, profile } = activity;
  let tops = [];
  const stacked = lanes.map(({ name, heights }) => {
    tops = heights.map((height, column) => height + (tops[column] ?? 0));
    return { name, heights: tops };
  });
  const peak = Math.max(0, ...tops);
  drawAreas(byId("lanes"), activity, stacked.reverse(), peak);
  const rate = peak / profile.bins.seconds;
  const noun = lanes.some(({ name }) => name === "blocked") ? "threads" : "processors";
  const scale = isTime(event) ? `${(rate / 1e9).toFixed(1)} ${noun}` : `${compact(rate)} a second`;
  refill(byId("peak"), `Peak: ${scale}`);
  refill(
    byId("lane-names"),
    lanes.map(({ name }) => element("span", {}, element("i", { class: name }), LANES[name])),
  );
}

/** When the `frames` of a search or of a method ran. The strip has a scale of its own. */
export function drawStrip(activity, folding, frames, method) {
  const heights = frames ? activity.heightsOf(frames, folding) : [];
  drawAreas(byId("strip"), activity, [{ name: "sought", heights }], Math.max(0, ...heights));
  const text = frames && `When ${method ? spellings(method).short : "the matches"} ran`;
  refill(byId("strip-name"), frames && [element("i", { class: "sought" }), text]);
}

/** A mark for the end of the warm-up, and one for each compilation of the chosen method. */
export function drawMoments({ bins }, warmUp, compilations) {
  const mark = (kind, seconds) =>
    isInside(bins, seconds) && element("span", { class: kind, style: leftOf(bins, seconds) });
  refill(
    byId("moments"),
    warmUp ? mark("warm", warmUp) : null,
    compilations.flatMap(({ times }) => times.map((seconds) => mark("compiled", seconds))),
  );
}

export function drawAxis({ bins }) {
  const length = bins.count * bins.seconds;
  const power = 10 ** Math.floor(Math.log10(length / MOST_TICKS));
  const step = power * [1, 2, 5, 10].find((factor) => length / (power * factor) <= MOST_TICKS);
  const ticks = [];
  // A label stands to the right of its tick, so the last needs some room.
  for (let tick = Math.ceil(bins.start / step); tick * step < bins.start + 0.94 * length; tick++) {
    const seconds = Number((tick * step).toPrecision(12));
    ticks.push(element("span", { style: leftOf(bins, seconds) }, `${seconds} s`));
  }
  refill(byId("axis"), ticks);
}

function isInside(bins, seconds) {
  return seconds >= bins.start && seconds <= bins.start + bins.count * bins.seconds;
}

function leftOf(bins, seconds) {
  return `left:${(100 * (seconds - bins.start)) / (bins.count * bins.seconds)}%`;
}

/** The picture is as many units wide as there are bins, and one unit high. */
function drawAreas(picture, { profile, binsPerColumn }, areas, peak) {
  picture.setAttribute("viewBox", `0 0 ${profile.bins.count} 1`);
  const paths = areas.map(({ name, heights }) => {
    const steps = [...heights].map((height) => `V${1 - height / (peak || 1)}h${binsPerColumn}`);
    const path = document.createElementNS(SVG, "path");
    path.setAttribute("class", name);
    path.setAttribute("d", `M0 1${steps.join("")}V1z`);
    return path;
  });
  refill(picture, paths);
}
