// Which rows of the table of samples the view chooses, for each of the runs that it compares.

/** `threads` says for each thread whether it is chosen. */
export function select(profile, event, threads) {
  const { tallyEvent, tallyThread } = profile;
  const runs = profile.recordings.map((_, number) => {
    const isChosen = profile.threads.map(
      (one, thread) => one.recording === number && threads[thread],
    );
    const tallies = rowsWhere(
      tallyEvent.length,
      (tally) => tallyEvent[tally] === event && isChosen[tallyThread[tally]],
    );
    return { isBase: number > 0, tallies };
  });
  return { event: profile.events[event], runs };
}

function rowsWhere(count, isWanted) {
  const rows = new Int32Array(count);
  let found = 0;
  for (let row = 0; row < count; row++) {
    if (isWanted(row)) rows[found++] = row;
  }
  return rows.slice(0, found);
}
