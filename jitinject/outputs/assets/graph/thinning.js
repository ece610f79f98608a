// Leaves out most tallies of a large run, so that the page can follow a drag with an estimate.

const MOST_TALLIES = 8000;

/**
 * Keeps a tally each time that the running weight passes a multiple of `least`. A light tally that
 * is kept stands for that weight, and a heavy one is always kept.
 */
export function thinned({ tallyWeight }, run) {
  const { tallies, weight } = run;
  if (tallies.length <= MOST_TALLIES) return run;
  const least = weight / MOST_TALLIES;
  const kept = [];
  let running = least / 2;
  for (let at = 0; at < tallies.length; at++) {
    running += Math.min(tallyWeight[tallies[at]], least);
    if (running < least) continue;
    running -= least;
    kept.push(tallies[at]);
  }
  return { ...run, tallies: Int32Array.from(kept), least };
}

/** For how many tallies like it one of a run stands. */
export function multipleOf({ least }, weight) {
  return least > weight && weight > 0 ? least / weight : 1;
}
