// The kinds of wait. Each is a number for a state and a reason, and 0 is for a thread that ran.

export function kindOfWait({ tallyState, tallyReason, reasons }, tally) {
  return tallyState[tally] * reasons.length + tallyReason[tally];
}

/** Those that the runs have, in order. */
export function kindsOfWaits(profile, runs) {
  if (!profile.hasWaits.includes(true)) return [];
  const kinds = new Set();
  for (const { tallies } of runs) {
    for (let at = 0; at < tallies.length; at++) kinds.add(kindOfWait(profile, tallies[at]));
  }
  return [...kinds].filter(Boolean).sort((a, b) => a - b);
}

/** Its `state`, and `words` for the reader. */
export function describeWait({ states, reasons }, kind) {
  const state = states[Math.floor(kind / reasons.length)];
  const [, awaited] = reasons[kind % reasons.length];
  return { state, words: awaited ? `waiting for ${awaited}` : state };
}
