// The timeline: the chosen range and its base, and the buttons that change them.

import { go, view } from "address";
import { drawAxis, drawLanes, drawMoments, drawStrip } from "chart";
import { listenToDrags } from "dragging";
import { byId, refill } from "elements";
import { duration } from "figures";
import { rangeFault, rangeField, rangeText, secondsAt, wholeRun } from "ranges";
import { remembered } from "remembered";

const NO_COMPILATIONS = [];

export class Timeline {
  #profile;
  /** The chosen range, which is ahead of the rest of the page during a drag. Null for all. */
  #range = null;
  /** The range that it is compared with, if any. */
  base = null;
  #isEstimate = false;
  #drawLanes = remembered(drawLanes);
  #drawStrip = remembered(drawStrip);
  #drawMoments = remembered(drawMoments);

  constructor(profile) {
    this.#profile = profile;
    const on = (id, listener) => byId(id).addEventListener("click", listener);
    on("whole-run", () => this.showWholeRun());
    on("as-base", () => this.#chooseBase());
    on("swap", () => this.#go({ time: view.against, against: view.time || "," }));
    on("no-base", () => this.#go({ against: "", drag: "" }));
    listenToDrags(profile, this);
    drawAxis(profile);
    byId("timeline").hidden = profile.bins.count < 2;
  }

  get range() {
    return this.#range ?? wholeRun(this.#profile);
  }

  show({ measure, activity, folding, event, range, against, found, chosen, chosenMethod }) {
    const { warmUp } = this.#profile;
    this.#drawLanes(activity, event);
    this.#drawStrip(activity, folding, (found ?? chosen)?.frames, !found && chosenMethod);
    this.#drawMoments(this.#profile, warmUp, chosenMethod?.compilations ?? NO_COMPILATIONS);
    this.#isEstimate = measure.isEstimate;
    this.showRange(range);
    this.showBase(against);
    byId("whole-run").hidden = !range;
    byId("as-base").hidden = !range || Boolean(against) || this.#profile.hasBase;
    for (const id of ["no-base", "swap", "dragged", "range-label"]) byId(id).hidden = !against;
  }

  showBase(base) {
    this.base = base;
    byId("base-range").hidden = !base;
    if (base) this.#place(byId("base-range"), base);
    refill(byId("base-text"), base && `against the base, ${rangeText(this.#profile, base)}`);
  }

  showWholeRun() {
    this.#go({ time: "", against: "", drag: "" });
  }

  showRange(range) {
    const { bins, recordings } = this.#profile;
    this.#range = range;
    this.#place(byId("range"), this.range);
    byId("track").classList.toggle("has-range", Boolean(range));
    for (const edge of ["first", "end"]) {
      const handle = byId(`range-${edge}`);
      handle.setAttribute("aria-valuemax", bins.count);
      handle.setAttribute("aria-valuenow", this.range[edge]);
      handle.setAttribute("aria-valuetext", `${secondsAt(bins, this.range[edge])} s`);
    }
    const step = duration(bins.seconds * 1e9);
    const rounding = range?.isRounded ? `rounded to steps of ${step}` : `in steps of ${step}`;
    refill(byId("range-text"), range ? rangeText(this.#profile, range) : "Whole run");
    const hint =
      recordings.length > 1
        ? "of the first recording. Drag for a range of each"
        : "Drag to choose a range";
    const fault = rangeFault(this.#profile, view.time) || rangeFault(this.#profile, view.against);
    const note = fault || (range ? rounding : hint);
    byId("range-note").classList.toggle("fault", Boolean(fault));
    refill(byId("range-note"), this.#isEstimate ? "estimated until you let go" : note);
  }

  focus() {
    byId("range-first").focus({ preventScroll: true });
  }

  /** The longer of the parts beside the range is its base, until a drag chooses another. */
  #chooseBase() {
    const { first, end } = this.range;
    const { count } = this.#profile.bins;
    const other = first > count - end ? { first: 0, end: first } : { first: end, end: count };
    this.#go({ against: rangeField(this.#profile, other) || ",", drag: "base" });
  }

  /** The button that was pressed goes away, so the focus needs another place. */
  #go(changes) {
    go(changes);
    this.focus();
  }

  #place(band, { first, end }) {
    const { count } = this.#profile.bins;
    band.style.left = `${(100 * first) / count}%`;
    band.style.width = `${(100 * (end - first)) / count}%`;
  }
}
