// What the timeline draws: the weight of the samples in each column of time.

import { NONE } from "profile";

/** From the bottom up, by the class that gives each its colour. */
export const LANES = {
  program: "Program",
  "garbage-collection": "Garbage collection",
  "jit-compilation": "JIT compilation",
  kernel: "Kernel",
  preempted: "Preempted",
  blocked: "Blocked",
};

const MOST_COLUMNS = 300;
/** With fewer samples in a column, its height would be mostly chance. */
const FEWEST_SAMPLES = 8;
const FEWEST_COLUMNS = 20;

export class Activity {
  /** `tallies` are those of the chosen threads, over the whole run. */
  constructor(profile, tallies) {
    const { bins, tallySamples, tallyState, tallyActivity } = profile;
    const samples = tallies.reduce((sum, tally) => sum + tallySamples[tally], 0);
    const wanted = Math.min(Math.max(samples / FEWEST_SAMPLES, FEWEST_COLUMNS), MOST_COLUMNS);
    const names = Object.keys(LANES);
    const laneOfState = profile.states.map((state) => names.indexOf(state));
    const laneOfActivity = profile.activities.map((activity) => names.indexOf(activity));
    this.profile = profile;
    this.tallies = tallies;
    this.binsPerColumn = Math.ceil(bins.count / wanted);
    const heights = this.#heights(names.length, (tally) =>
      tallyState[tally] ? laneOfState[tallyState[tally]] : laneOfActivity[tallyActivity[tally]],
    );
    /** Those that have samples: { name, heights }. */
    this.lanes = names
      .map((name, lane) => ({ name, heights: heights[lane] }))
      .filter((lane) => lane.heights.some(Boolean));
  }

  /** The heights of the samples that show one of these frames. */
  heightsOf(frames, folding) {
    const { parent, nodeFrame, tallyNode } = this.profile;
    const { isShown } = folding;
    const isOnPath = new Uint8Array(parent.length);
    for (let node = 0; node < parent.length; node++) {
      const above = parent[node] === NONE ? 0 : isOnPath[parent[node]];
      isOnPath[node] = above | (isShown[nodeFrame[node]] & frames[nodeFrame[node]]);
    }
    const [heights] = this.#heights(1, (tally) => {
      const heading = folding.headingOf(tally);
      return (heading === NONE ? isOnPath[tallyNode[tally]] : frames[heading]) ? 0 : NONE;
    });
    return heights;
  }

  /** For each lane and column, the mean weight of a bin. `laneOf` a tally may be NONE. */
  #heights(laneCount, laneOf) {
    const { bins, tallyBin, tallyWeight } = this.profile;
    const { tallies, binsPerColumn } = this;
    const columns = Math.ceil(bins.count / binsPerColumn);
    const lanes = Array.from({ length: laneCount }, () => new Float64Array(columns));
    for (let at = 0; at < tallies.length; at++) {
      const tally = tallies[at];
      const lane = laneOf(tally);
      if (lane === NONE) continue;
      lanes[lane][Math.floor(tallyBin[tally] / binsPerColumn)] += tallyWeight[tally];
    }
    const binsIn = (column) => Math.min(binsPerColumn, bins.count - column * binsPerColumn);
    return lanes.map((weights) => weights.map((weight, column) => weight / binsIn(column)));
  }
}
