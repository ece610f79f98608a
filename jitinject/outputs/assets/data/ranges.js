// Ranges of time. The address has seconds, as `--time` does; the page counts whole bins.

/** In bins. It keeps 0.3 / 0.1 from being rounded down to 2. */
const SLACK = 1e-6;

/**
 * The bins from `first` up to `end` that cover "START,END", where either may be missing. Null if the
 * text is no range.
 */
export function rangeOf({ bins }, text) {
  const parts = text.split(",");
  if (parts.length !== 2) return null;
  const start = parts[0].trim() ? (Number(parts[0]) - bins.start) / bins.seconds : 0;
  const stop = parts[1].trim() ? (Number(parts[1]) - bins.start) / bins.seconds : Infinity;
  if (!(start < stop)) return null;
  const first = clamp(Math.floor(start + SLACK), 0, bins.count);
  const end = clamp(Math.ceil(stop - SLACK), first, bins.count);
  const isRounded = start - first > SLACK || end - stop > SLACK;
  return { first, end, isRounded };
}

/** Says what is wrong with a range in the address, if anything. */
export function rangeFault(profile, text) {
  const range = rangeOf(profile, text);
  if (!text || range?.first < range?.end) return "";
  return range
    ? `The run has nothing in “${text}”: it covers ${rangeText(profile, wholeRun(profile))}.`
    : `“${text}” is no range, and is ignored. Write seconds as START,END, such as 2,7.5.`;
}

/** The range as the address holds it. */
export function rangeField({ bins }, { first, end }) {
  const from = first > 0 ? secondsAt(bins, first) : "";
  const to = end < bins.count ? secondsAt(bins, end) : "";
  return from || to ? `${from},${to}` : "";
}

export function rangeText({ bins }, { first, end }) {
  return `${secondsAt(bins, first)} to ${secondsAt(bins, end)} s`;
}

/** Null if the JIT's warm-up did not end within the timeline. */
export function afterWarmUp({ bins, warmUp }) {
  const first = Math.ceil((warmUp - bins.start) / bins.seconds - SLACK);
  return first > 0 && first < bins.count ? { first, end: bins.count } : null;
}

export function wholeRun({ bins }) {
  return { first: 0, end: bins.count };
}

/** When a bin begins, with as many decimals as tell bins apart. */
export function secondsAt(bins, bin) {
  const decimals = Math.max(Math.ceil(-Math.log10(bins.seconds) - SLACK), 0);
  return (bins.start + bin * bins.seconds).toFixed(decimals);
}

export function clamp(value, lowest, highest) {
  return Math.min(Math.max(value, lowest), highest);
}
