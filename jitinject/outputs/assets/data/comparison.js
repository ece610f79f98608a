// The figures of a comparison: how the base is scaled, and what has changed against it.

import { Figures, percent } from "figures";
import { isBeyondChance, sideOf, yardstickFor } from "statistics";

const factors = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export class Comparison extends Figures {
  #measure;
  #yardstick;
  #asRecorded;

  /** `methods` are the rows of all methods. `wish` is "shares", "amounts", or else the default. */
  constructor(measure, event, methods, wish) {
    super(measure, event);
    const { profile, whole } = measure;
    this.#measure = measure;
    const pairs = methods
      .filter(({ self }) => self.samples + self.baseSamples)
      .map(({ key, self }) => ({ ...this.#pair(self), hasASay: !profile.methods[key].isHeading }));
    const found = yardstickFor(pairs, profile.rules);
    const ratio = (whole.weight || 1) / (whole.baseWeight || 1);
    this.wish = ["shares", "amounts"].includes(wish) ? wish : "";
    this.scaledBy = this.wish || (found.byUnchanged ? "unchanged" : "shares");
    this.inAmounts = this.scaledBy === "amounts";
    const stretch = { unchanged: found.stretch, shares: 1, amounts: ratio }[this.scaledBy];
    this.#yardstick = { ...found, stretch };
    this.#asRecorded = { ...found, stretch: ratio };
    /** What the base's weights are multiplied by. */
    this.factor = ratio / stretch;
  }

  /** Says how the runs are compared. */
  get explanation() {
    const { weight, baseWeight } = this.whole;
    if (!weight || !baseWeight) return "One side has no samples in this view.";
    const scaled = `The base is scaled by ${factors.format(this.factor)}`;
    if (this.inAmounts) {
      return `${this.weightText(weight)} against ${this.weightText(baseWeight)}. This is fair only if both did the same work.`;
    }
    if (this.scaledBy === "unchanged") {
      return `${scaled}, so that the methods that did not change agree. Δ is in points of the scaled base: ${this.changeText(this.whole)} in all.`;
    }
    const reason = this.wish
      ? ""
      : "No majority of the methods stayed the same, so shares are compared. ";
    return `${reason}When one share shrinks, all others grow.`;
  }

  baseText(amount) {
    return this.inAmounts ? this.weightText(amount.baseWeight) : percent(this.baseShare(amount));
  }

  /** As a part of the scaled base. */
  change(amount) {
    return this.share(amount) * this.#yardstick.stretch - this.baseShare(amount);
  }

  changeText(amount) {
    const { inAmounts } = this;
    const change = inAmounts ? amount.weight - amount.baseWeight : this.change(amount);
    const size = Math.abs(change);
    if (size < (inAmounts ? 0.5 : 0.0005)) return "0";
    const text = inAmounts ? this.weightText(size) : `${(100 * size).toFixed(1)} pt`;
    return `${change > 0 ? "+" : "−"}${text}`;
  }

  /**
   * "grew", "shrank", or "same" if chance could explain it. Overhead costs the same however long a
   * run is, so its amount as recorded must have changed too.
   */
  trend(amount) {
    if (!this.whole.weight || !this.whole.baseWeight) return "same";
    const pair = this.#pair(amount);
    const change = this.change(amount);
    if (!isBeyondChance(pair, this.#yardstick)) return "same";
    if (amount.isOverhead) {
      const agrees = change * (amount.weight - amount.baseWeight) > 0;
      if (!agrees || !isBeyondChance(pair, this.#asRecorded)) return "same";
    }
    return change > 0 ? "grew" : "shrank";
  }

  /** "new", "gone" or false. They need the same evidence as a colour. */
  fate({ self, total }) {
    if (total.weight && total.baseWeight) return false;
    if (this.trend(self) === "same" && this.trend(total) === "same") return false;
    return total.weight ? "new" : "gone";
  }

  /** The change against the larger side: 1 for what is new or gone. */
  strength({ weight, baseWeight }) {
    const before = baseWeight * this.factor;
    return Math.abs(weight - before) / Math.max(weight, before);
  }

  #pair(amount) {
    const { runs, hasRepeats, whole } = this.#measure;
    const side = (isBase, share, samples) => {
      const numbers = [...runs.keys()].filter((run) => runs[run].isBase === isBase);
      const shareIn = (run) => (amount.ofRuns?.[run] ?? 0) / (whole.ofRuns?.[run] || 1);
      const counts = numbers.map((run) => runs[run].samples);
      return sideOf(hasRepeats ? numbers.map(shareIn) : [share], samples, counts);
    };
    return {
      now: side(false, this.share(amount), amount.samples),
      base: side(true, this.baseShare(amount), amount.baseSamples),
    };
  }
}
