// How amounts are shown and compared.

const SIGMAS = 2;
const TIME_EVENTS = /^(cpu-clock|task-clock|offcpu-time)/;
const TIME_UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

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
  /** Unless `asRecorded`, the base is scaled to weigh as much as this run. */
  constructor(measure, asRecorded) {
    const { weight, baseWeight } = measure.whole;
    this.whole = measure.whole;
    this.hasBase = measure.hasBase;
    this.asRecorded = asRecorded;
    this.isTime = TIME_EVENTS.test(measure.selection.event);
    this.baseScale = asRecorded || !weight || !baseWeight ? 1 : weight / baseWeight;
  }

  share(amount) {
    return amount.weight / (this.whole.weight || 1);
  }

  baseShare(amount) {
    return amount.baseWeight / (this.whole.baseWeight || 1);
  }

  weightText(weight) {
    return this.isTime ? duration(weight) : compact.format(weight);
  }

  /** Its share, or when amounts are compared, its weight. */
  text(amount) {
    return this.asRecorded ? this.weightText(amount.weight) : percent(this.share(amount));
  }

  baseText(amount) {
    return this.asRecorded ? this.weightText(amount.baseWeight) : percent(this.baseShare(amount));
  }

  change(amount) {
    if (this.asRecorded) return amount.weight - amount.baseWeight;
    return this.share(amount) - this.baseShare(amount);
  }

  changeText(amount) {
    const change = this.change(amount);
    const size = this.asRecorded ? this.weightText(Math.abs(change)) : percent(Math.abs(change));
    return change ? `${change > 0 ? "+" : "−"}${size}` : "0";
  }

  /** "grew", "shrank", or "same" if chance could explain it: n samples vary by √n. */
  trend({ weight, samples, baseWeight, baseSamples }) {
    const before = baseWeight * this.baseScale;
    const variance = weight ** 2 / (samples || 1) + before ** 2 / (baseSamples || 1);
    if (Math.abs(weight - before) <= SIGMAS * Math.sqrt(variance)) return "same";
    return weight > before ? "grew" : "shrank";
  }

  /** "new", "gone" or false. They need the same evidence as a colour. */
  fate(amount) {
    if (!this.hasBase || this.trend(amount) === "same") return false;
    return amount.weight ? !amount.baseWeight && "new" : "gone";
  }

  /** The change against the larger side: 1 for what is new or gone. */
  strength({ weight, baseWeight }) {
    const before = baseWeight * this.baseScale;
    return Math.abs(weight - before) / Math.max(weight, before);
  }
}
