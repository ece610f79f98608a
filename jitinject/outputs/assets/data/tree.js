// Cuts the tree that is measured out of the profile's: the frames that are shown, on the stacks
// of the chosen samples.
//
// It has the form of the profile's tree: nodes are numbered depth first, and those below `node`
// reach up to `end[node]`. Each run has nodes of its own, and those of a base come last.

import { NONE } from "profile";
import { remembered } from "remembered";

export class Tree {
  size = 0;
  /** For each run, its first node. */
  starts = [];
  /** For each run and each of its tallies, the node whose self it counts for. */
  leaves = [];

  /** Each of `runs` has `tallies`, a list of rows of the profile's table of samples. */
  constructor(profile, runs, folding) {
    const paths = runs.map(({ tallies }) => pathsOf(profile, tallies, folding));
    const room = paths.reduce((sum, { count }) => sum + count + profile.headingCount, 0);
    this.parent = new Int32Array(room);
    this.frame = new Int32Array(room);
    this.method = new Int32Array(room);
    /** The profile's node that each is a copy of; NONE for a heading. */
    this.original = new Int32Array(room);
    runs.forEach(({ tallies }, run) => {
      this.starts.push(this.size);
      const owners = this.#copy(profile, paths[run].isOnPath, folding.isShown);
      this.leaves.push(this.#leavesOf(profile, tallies, owners, folding));
    });
    this.end = endsOf(this.parent, this.size);
  }

  /** Adds the nodes that are shown. Returns for each node its copy, or else its nearest caller's. */
  #copy(profile, isOnPath, isShown) {
    const { parent, end, nodeFrame } = profile;
    const { owners } = scratchFor(profile);
    for (let node = 0; node < parent.length; node = isOnPath[node] ? node + 1 : end[node]) {
      if (!isOnPath[node]) continue;
      const caller = parent[node] === NONE ? NONE : owners[parent[node]];
      const frame = nodeFrame[node];
      owners[node] = isShown[frame] ? this.#add(profile, caller, frame, node) : caller;
    }
    return owners;
  }

  /** A stack of which nothing is shown counts for a heading, which is added when first needed. */
  #leavesOf(profile, tallies, owners, folding) {
    const headings = new Map();
    return tallies.map((tally) => {
      const frame = folding.headingOf(tally);
      if (frame === NONE) return owners[profile.tallyNode[tally]];
      if (!headings.has(frame)) headings.set(frame, this.#add(profile, NONE, frame, NONE));
      return headings.get(frame);
    });
  }

  #add(profile, caller, frame, original) {
    this.original[this.size] = original;
    this.parent[this.size] = caller;
    this.frame[this.size] = frame;
    this.method[this.size] = profile.frameMethod[frame];
    return this.size++;
  }
}

/** Which of the profile's nodes are on the stacks of these tallies, and how many are shown. */
function pathsOf({ parent, nodeFrame, tallyNode }, tallies, folding) {
  const { isShown } = folding;
  const isOnPath = new Uint8Array(parent.length);
  let count = 0;
  for (let at = 0; at < tallies.length; at++) {
    if (folding.headingOf(tallies[at]) !== NONE) continue;
    for (let node = tallyNode[tallies[at]]; node !== NONE && !isOnPath[node]; node = parent[node]) {
      isOnPath[node] = 1;
      count += isShown[nodeFrame[node]];
    }
  }
  return { isOnPath, count };
}

/** Memory that all trees share, since a drag makes many and fresh memory is slow. */
const scratchFor = remembered(({ parent }) => ({ owners: new Int32Array(parent.length) }));

function endsOf(parent, size) {
  const end = new Int32Array(size);
  for (let node = size - 1; node >= 0; node--) {
    end[node] ||= node + 1;
    if (parent[node] !== NONE) end[parent[node]] ||= end[node];
  }
  return end;
}
