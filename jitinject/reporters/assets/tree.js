// Cuts the tree that is measured out of the profile's: only what the chosen samples pass through.
//
// It has the form of the profile's tree: nodes are numbered depth first, and those below `node`
// reach up to `end[node]`. Each run has nodes of its own, and those of a base come last.

import { NONE } from "profile";

export class Tree {
  size = 0;
  /** For each run, its first node. */
  starts = [];
  /** For each run and each of its tallies, the node whose self it counts for. */
  leaves = [];

  /** Each of `runs` has `tallies`, a list of rows of the profile's table of samples. */
  constructor(profile, runs) {
    const paths = runs.map(({ tallies }) => pathsOf(profile, tallies));
    const room = paths.reduce((sum, { count }) => sum + count, 0);
    this.parent = new Int32Array(room);
    this.frame = new Int32Array(room);
    this.method = new Int32Array(room);
    runs.forEach(({ tallies }, run) => {
      this.starts.push(this.size);
      const copies = this.#copy(profile, paths[run].isOnPath);
      this.leaves.push(tallies.map((tally) => copies[profile.tallyNode[tally]]));
    });
    this.end = endsOf(this.parent, this.size);
  }

  /** Adds the profile's nodes that are on a path, and returns the new number of each. */
  #copy(profile, isOnPath) {
    const { parent, end, nodeFrame } = profile;
    const copies = new Int32Array(parent.length);
    for (let node = 0; node < parent.length; node = isOnPath[node] ? node + 1 : end[node]) {
      if (!isOnPath[node]) continue;
      const caller = parent[node] === NONE ? NONE : copies[parent[node]];
      copies[node] = this.#add(profile, caller, nodeFrame[node]);
    }
    return copies;
  }

  #add(profile, caller, frame) {
    this.parent[this.size] = caller;
    this.frame[this.size] = frame;
    this.method[this.size] = profile.frameMethod[frame];
    return this.size++;
  }
}

/** Which of the profile's nodes are on the stacks of these tallies, and how many. */
function pathsOf({ parent, tallyNode }, tallies) {
  const isOnPath = new Uint8Array(parent.length);
  let count = 0;
  for (let at = 0; at < tallies.length; at++) {
    for (let node = tallyNode[tallies[at]]; node !== NONE && !isOnPath[node]; node = parent[node]) {
      isOnPath[node] = 1;
      count++;
    }
  }
  return { isOnPath, count };
}

function endsOf(parent, size) {
  const end = new Int32Array(size);
  for (let node = size - 1; node >= 0; node--) {
    end[node] ||= node + 1;
    if (parent[node] !== NONE) end[parent[node]] ||= end[node];
  }
  return end;
}
