// Which tallies the view chooses, for each of the runs that it compares. A run is a recording, or a
// range of time in one.

/** For each value of the view's `state`, the states of a thread that it shows. */
export const STATE_CHOICES = new Map([
  ["", ["running", "blocked", "preempted"]],
  ["running", ["running"]],
  ["waiting", ["blocked", "preempted"]],
  ["blocked", ["blocked"]],
  ["preempted", ["preempted"]],
]);

/** For each recording, its tallies of one event, some states and the chosen threads. */
export function talliesOf(profile, { event, states, threads }) {
  const { tallyEvent, tallyState, tallyThread } = profile;
  const isShown = profile.states.map((state) => states.includes(state));
  return profile.recordings.map((_, number) => {
    const isChosen = profile.threads.map((one, at) => one.recording === number && threads[at]);
    const rows = new Int32Array(tallyEvent.length);
    let count = 0;
    for (let tally = 0; tally < tallyEvent.length; tally++) {
      const isWanted =
        isChosen[tallyThread[tally]] && tallyEvent[tally] === event && isShown[tallyState[tally]];
      if (isWanted) rows[count++] = tally;
    }
    return rows.slice(0, count);
  });
}

/**
 * The runs, bases last: { isBase, tallies, weight, samples }. `range` narrows each recording, and
 * `against` makes a base of another range.
 */
export function runsOf(profile, tallies, range, against) {
  const side = (ofBases, chosen, isBase) => {
    const runs = tallies
      .filter((_, number) => profile.recordings[number].isBase === ofBases)
      .map((own) => weighed(profile, chosen ? within(profile, own, chosen) : own, isBase));
    // A repeat that has no samples here has no shares either.
    return runs.some((run) => run.weight) ? runs.filter((run) => run.weight) : runs.slice(0, 1);
  };
  const bases = against ? side(false, against, true) : side(true, range, true);
  return [...side(false, range, false), ...bases];
}

function weighed({ tallyWeight, tallySamples }, tallies, isBase) {
  let weight = 0;
  let samples = 0;
  for (let at = 0; at < tallies.length; at++) {
    weight += tallyWeight[tallies[at]];
    samples += tallySamples[tallies[at]];
  }
  return { isBase, tallies, weight, samples };
}

function within({ tallyBin }, tallies, { first, end }) {
  const rows = new Int32Array(tallies.length);
  let count = 0;
  for (let at = 0; at < tallies.length; at++) {
    const bin = tallyBin[tallies[at]];
    if (bin >= first && bin < end) rows[count++] = tallies[at];
  }
  return rows.subarray(0, count);
}
