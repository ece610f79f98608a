// The figures of a comparison: how the base is scaled, and what has changed against it.

import { changesDue, selfByCallers } from "causes";
import { Figures, percent } from "figures";
import { isBeyondChance, sideOf, yardstickFor } from "statistics";

const factors = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** In a range, a wait is as much evidence as a sample for each so small a part that it lasts. */
const STEPS_OF_A_RANGE = 50;
/** In nanoseconds. */
const SHORTEST_STEP = 1e7;
/** Of a range. A recording that covers less of it is not compared. */
const LEAST_COVERED = 0.5;

export class Comparison extends Figures {
  #measure;
  #methods;
  #yardstick;
  #asRecorded;
  #due;
  /** The run that ends within the range, if any. */
  #ended;

  /** `methods` are the rows of all methods. `wish` is a value of the list in page.html, or else the default. */
  constructor(measure, event, methods, wish) {
    super(measure, event);
    const { profile, whole, runs } = measure;
    this.#measure = measure;
    this.#methods = methods;
    this.#ended = runs
      .toSorted((a, b) => a.span.covered - b.span.covered)
      .find(({ span }) => span.covered < 1);
    const found = yardstickFor(this.#voters(), profile.rules);
    const ratio = (whole.weight || 1) / (whole.baseWeight || 1);
    const wishes = [...(profile.hasBase ? [] : ["rates"]), "unchanged", "shares", "amounts"];
    this.wish = wishes.includes(wish) ? wish : wishes[0];
    this.scaledBy = this.wish === "unchanged" && !found.byUnchanged ? "shares" : this.wish;
    this.inAmounts = this.scaledBy === "amounts";
    const lengths = runs[0].span.seconds / runs.at(-1).span.seconds || 1;
    const stretch = { rates: ratio / lengths, unchanged: found.stretch, shares: 1, amounts: ratio }[
      this.scaledBy
    ];
    this.#yardstick = { ...found, stretch };
    this.#asRecorded = { ...found, stretch: ratio };
    /** What the base's weights are multiplied by. */
    this.factor = ratio / stretch;
  }

  /** Says how the runs are compared. */
  get explanation() {
    if (!this.#ended) return this.#scaling;
    const { isBase, span } = this.#ended;
    const end = `${isBase ? "The base" : "This run"} has ended at ${factors.format(span.end)} s`;
    return this.#isVoid
      ? `${end}, so nothing is compared in this range.`
      : `${end}, within this range. ${this.#scaling}`;
  }

  get #isVoid() {
    return (
      !this.whole.weight || !this.whole.baseWeight || this.#ended?.span.covered < LEAST_COVERED
    );
  }

  get #scaling() {
    const { weight, baseWeight } = this.whole;
    if (!weight || !baseWeight) return "One side has no samples in this view.";
    if (this.scaledBy === "rates") {
      return `For each second, the range has ${factors.format(this.#yardstick.stretch)} times as much as the base. Δ is in points, of which the base has 100.`;
    }
    const scaled = `The base is scaled by ${factors.format(this.factor)}`;
    if (this.inAmounts) {
      return `${this.weightText(weight)} against ${this.weightText(baseWeight)}. This is fair only if both did the same work.`;
    }
    if (this.scaledBy === "unchanged") {
      return `${scaled}, so that the methods that did not change agree. Δ is in points of the scaled base: ${this.changeText(this.whole)} in all.`;
    }
    const reason =
      this.wish === "shares"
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
    if (this.#isVoid && this.#ended) return "";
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
    if (this.#isVoid) return "same";
    const pair = this.#pair(amount);
    const change = this.change(amount);
    if (!isBeyondChance(pair, this.#yardstick)) return "same";
    if (amount.isOverhead && this.scaledBy !== "rates") {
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

  /** Whether a method has changed only in what it calls, and that change is due to it. */
  isCause({ key, self, total }) {
    if (self.isOverhead || this.trend(self) !== "same" || this.trend(total) === "same")
      return false;
    this.#due ??= changesDue(this.#measure, this.#methods, this);
    const change = this.change(total);
    return this.#due[key] * change >= this.#measure.profile.rules.OWN_DOING * change ** 2;
  }

  /** The change against the larger side: 1 for what is new or gone. */
  strength({ weight, baseWeight }) {
    const before = baseWeight * this.factor;
    return Math.abs(weight - before) / Math.max(weight, before);
  }

  #voters() {
    const { methods, rules } = this.#measure.profile;
    const sizeOf = (amount) => this.share(amount) + this.baseShare(amount);
    const rows = this.#methods.filter(
      ({ self }) => self.samples + self.baseSamples || !self.isEmpty,
    );
    const all = rows.reduce(
      (sum, { key, self }) => sum + sizeOf(self) * !methods[key].isHeading,
      0,
    );
    return rows.map(({ key, self }) => {
      const hasASay = !methods[key].isHeading;
      const isLoud = hasASay && sizeOf(self) > rules.LOUDEST_VOTE * all;
      const parts = isLoud ? selfByCallers(this.#measure, key, sizeOf) : undefined;
      return { ...this.#pair(self), hasASay, parts: parts?.map((part) => this.#pair(part)) };
    });
  }

  #pair(amount) {
    const { runs, hasRepeats, whole, hasWaits, profile } = this.#measure;
    const side = (isBase, share, samples, weight) => {
      const numbers = [...runs.keys()].filter((run) => runs[run].isBase === isBase);
      const shareIn = (run) => (amount.ofRuns?.[run] ?? 0) / (whole.ofRuns?.[run] || 1);
      const step = Math.max(
        (1e9 * runs[numbers[0]].span.seconds) / STEPS_OF_A_RANGE,
        SHORTEST_STEP,
      );
      const evidence = (count, length) =>
        hasWaits && !profile.hasBase ? Math.max(count, length / step) : count;
      const counts = numbers.map((run) => evidence(runs[run].samples, runs[run].weight));
      return sideOf(hasRepeats ? numbers.map(shareIn) : [share], evidence(samples, weight), counts);
    };
    return {
      now: side(false, this.share(amount), amount.samples, amount.weight),
      base: side(true, this.baseShare(amount), amount.baseSamples, amount.baseWeight),
    };
  }
}
