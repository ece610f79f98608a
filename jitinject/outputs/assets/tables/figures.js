// How amounts are shown.

const TIME_EVENTS = /^(wall-clock|cpu-clock|task-clock|offcpu-time)/;
const TIME_UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];

const whole = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function isTime(event) {
  return TIME_EVENTS.test(event);
}

/** Such as 1.23M. */
export function compact(number) {
  return rounded.format(number);
}

export function counted(number, noun) {
  return `${whole.format(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function percent(fraction) {
  if (fraction > 0 && fraction < 0.00005) return "<0.01%";
  return `${(100 * fraction).toFixed(fraction > 0 && fraction < 0.01 ? 2 : 1)}%`;
}

export function duration(nanoseconds) {
  const [size, unit] = TIME_UNITS.find(([size]) => nanoseconds >= size) ?? [1, "s"];
  return `${whole.format(Number((nanoseconds / size).toPrecision(3)))} ${unit}`;
}

export class Figures {
  constructor(measure, event) {
    this.whole = measure.whole;
    this.isTime = isTime(event);
    /** A share of the waits of several threads would mean little. */
    this.hasWaits = measure.hasWaits;
    this.inAmounts = this.hasWaits;
  }

  share(amount) {
    return amount.weight / (this.whole.weight || 1);
  }

  baseShare(amount) {
    return amount.baseWeight / (this.whole.baseWeight || 1);
  }

  weightText(weight) {
    return this.isTime ? duration(weight) : compact(weight);
  }

  /** Waits are timed and not sampled, so a number of samples would say nothing of them. */
  sizes(samples, weight) {
    return [...(this.hasWaits ? [] : [counted(samples, "sample")]), this.weightText(weight)];
  }

  details(amount) {
    return [percent(this.share(amount)), ...this.sizes(amount.samples, amount.weight)];
  }

  text(amount) {
    return this.inAmounts ? this.weightText(amount.weight) : percent(this.share(amount));
  }
}
