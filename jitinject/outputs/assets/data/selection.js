// Which tallies the view chooses, for each of the runs that it compares. A run is a recording, or a
// range of time in one.

/** For each value of the view's `state`, the states of a thread that it shows. */
export const STATE_CHOICES = new Map([
  ["", ["running", "blocked", "preempted"]],
  ["all", ["running", "blocked", "preempted"]],
  ["running", ["running"]],
  ["waiting", ["blocked", "preempted"]],
  ["blocked", ["blocked"]],
  ["preempted", ["preempted"]],
]);

/**
 * Returns a function that says whether a tally is of an event and of some states. A pool that
 * worked mostly waits for work, which would drown its other waits.
 */
export function filterFor(profile, { event, states, withIdle }) {
  const { tallyEvent, tallyState, tallyReason, tallyThread, idleReason, threads } = profile;
  const isShown = profile.states.map((state) => states.includes(state));
  return (tally) =>
    tallyEvent[tally] === event &&
    isShown[tallyState[tally]] &&
    (withIdle || tallyReason[tally] !== idleReason || !threads[tallyThread[tally]].worked);
}

/** For each recording, its tallies of the chosen threads that pass that filter. */
export function talliesOf(profile, choice) {
  const { tallyEvent, tallyThread } = profile;
  const { threads } = choice;
  const passes = filterFor(profile, choice);
  return profile.recordings.map((_, number) => {
    const isChosen = profile.threads.map((one, at) => one.recording === number && threads[at]);
    const rows = new Int32Array(tallyEvent.length);
    let count = 0;
    for (let tally = 0; tally < tallyEvent.length; tally++) {
      if (isChosen[tallyThread[tally]] && passes(tally)) rows[count++] = tally;
    }
    return rows.slice(0, count);
  });
}

/**
 * The runs, bases last: { isBase, tallies, weight, samples, span }. `range` narrows each recording, and
 * `against` makes a base of another range.
 */
export function runsOf(profile, tallies, range, against) {
  const side = (ofBases, chosen, isBase) => {
    const runs = profile.recordings.flatMap((recording, number) => {
      if (recording.isBase !== ofBases) return [];
      const own = chosen ? within(profile, tallies[number], chosen) : tallies[number];
      return { ...weighed(profile, own, isBase), span: spanOf(profile, recording, chosen) };
    });
    // A repeat that has no samples here has no shares either.
    return runs.some((run) => run.weight) ? runs.filter((run) => run.weight) : runs.slice(0, 1);
  };
  const bases = against ? side(false, against, true) : side(true, range, true);
  return [...side(false, range, false), ...bases];
}

/** The `seconds` of a range that a recording covers, the part that this is of it, and its `end`. */
function spanOf({ bins }, { duration }, range) {
  const [from, to] = [range?.first ?? 0, range?.end ?? bins.count].map(
    (bin) => bins.start + bin * bins.seconds,
  );
  const seconds = Math.max(Math.min(to, duration) - from, 0);
  const isCut = Boolean(range) && duration < to - bins.seconds;
  return { seconds, end: duration, covered: isCut ? seconds / (to - from) : 1 };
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
