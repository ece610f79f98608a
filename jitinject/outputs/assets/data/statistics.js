// Tells change from chance. It mirrors profile/comparing/statistics.py, which gives the reasons and hands
// over its constants as `rules`. A test holds the two equal.
//
// A pair is what one method or frame weighs on both sides: { now, base }.

/** `shares` are those in each repeat, and `counts` the repeats' whole numbers of samples. */
export function sideOf(shares, samples, counts) {
  const runs = shares.length;
  const roots = shares.map((share) => 2 * Math.sqrt(share));
  const middle = mean(roots);
  return {
    share: mean(shares),
    samples,
    unit: Math.max(
      sum(shares) / Math.max(samples, 1),
      mean(counts.map((count) => 1 / Math.max(count, 1))),
    ),
    spread: sum(roots.map((root) => (root - middle) ** 2)) / Math.max(runs - 1, 1),
    runs,
  };
}

/** Scales the base so that the methods which did not change agree, if they are the majority. A method with `parts` votes in those, which share its vote. */
export function yardstickFor(pairs, rules) {
  const samplesOf = ({ now, base }) => now.samples + base.samples;
  const compared = Math.max(pairs.filter(samplesOf).length, 1);
  const limits = { compared, falseAlarms: rules.FALSE_ALARMS };
  const sizeOf = ({ now, base }) => now.share + base.share;
  const methods = pairs
    .filter((pair) => pair.hasASay)
    .flatMap((pair) => (pair.parts ?? [pair]).map((part) => ({ ...part, whole: sizeOf(pair) })));
  const small = methods.filter((pair) => samplesOf(pair) < rules.ENOUGH_SAMPLES);
  const allSmall = {
    now: sumOf(small.map(({ now }) => now)),
    base: sumOf(small.map(({ base }) => base)),
  };
  const voters = [...methods, allSmall].filter(
    (pair) => samplesOf(pair) >= rules.ENOUGH_SAMPLES && sizeOf(pair),
  );
  const single = voters.filter((pair) => pair !== allSmall);
  const loudest = rules.LOUDEST_VOTE * sum(voters.map(sizeOf));
  const voteOf = (pair) =>
    sizeOf(pair) * (pair === allSmall ? 1 : Math.min(loudest / pair.whole, 1));
  const byShares = (runNoise) => ({ stretch: 1, byUnchanged: false, runNoise, ...limits });

  const median = weightedMedian(
    voters,
    ({ now, base }) => Math.atan2(base.share, now.share),
    voteOf,
  );
  if (!median?.now.share || !median.base.share) return byShares(runNoiseOf(single, 1, rules));
  const guess = median.base.share / median.now.share;
  const runNoise = runNoiseOf(single, guess, rules);
  const largest = voters
    .filter(({ now, base }) => now.share && base.share)
    .sort((a, b) => voteOf(b) - voteOf(a))
    .slice(0, rules.CANDIDATES);
  const agreeingWith = ({ now, base }) =>
    voters.filter(
      (pair) => Math.abs(score(pair, base.share / now.share, runNoise)) <= rules.AGREEMENT,
    );
  const agreeing = [median, ...largest]
    .map(agreeingWith)
    .reduce((best, one) => (sum(one.map(voteOf)) > sum(best.map(voteOf)) ? one : best));
  if (sum(agreeing.map(voteOf)) <= sum(voters.map(voteOf)) / 2) return byShares(runNoise);
  const inBoth = agreeing.filter(({ now, base }) => now.share && base.share);
  const stretch =
    sum(inBoth.map(({ base }) => base.share)) / sum(inBoth.map(({ now }) => now.share));
  return { stretch, byUnchanged: true, runNoise, ...limits };
}

export function isBeyondChance(pair, { stretch, runNoise, compared, falseAlarms }) {
  const risk = (falseAlarms * (1 / compared + (pair.now.share + pair.base.share) / 2)) / 2;
  return Math.abs(score(pair, stretch, runNoise)) > Math.sqrt(-2 * Math.log(risk));
}

function sumOf(sides) {
  return {
    share: sum(sides.map((side) => side.share)),
    samples: sum(sides.map((side) => side.samples)),
    unit: sides.reduce((most, side) => Math.max(most, side.unit), 0),
    spread: 0,
    runs: sides[0]?.runs ?? 1,
  };
}

function weightedMedian(items, numberOf, weightOf) {
  const ordered = items.toSorted((a, b) => numberOf(a) - numberOf(b));
  const half = sum(ordered.map(weightOf)) / 2;
  let running = 0;
  return ordered.find((item) => {
    running += weightOf(item);
    return running >= half;
  });
}

function runNoiseOf(voters, stretch, rules) {
  const repeated = voters.flatMap(({ now, base }) => [now, base]).filter((side) => side.runs > 1);
  let noise = 0;
  if (repeated.length) {
    noise = mean(repeated.map((side) => side.spread - side.unit));
  } else if (voters.length >= rules.ENOUGH_METHODS) {
    const sizes = voters.map((pair) => Math.abs(difference(pair, stretch))).sort((a, b) => a - b);
    const usual = sizes[Math.floor(rules.USUAL_QUANTILE * sizes.length)] / rules.USUAL_SIGMAS;
    const sampling = mean(voters.map(({ now, base }) => now.unit * stretch + base.unit));
    noise = (usual ** 2 - sampling) / (1 + stretch);
  }
  return Math.max(noise, rules.LEAST_RUN_NOISE);
}

function difference({ now, base }, stretch) {
  return 2 * (Math.sqrt(now.share * stretch) - Math.sqrt(base.share));
}

function score(pair, stretch, runNoise) {
  const variance = ({ unit, spread, runs }) => Math.max(unit + runNoise, spread) / runs;
  return difference(pair, stretch) / Math.sqrt(variance(pair.now) * stretch + variance(pair.base));
}

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

function mean(numbers) {
  return sum(numbers) / numbers.length;
}
