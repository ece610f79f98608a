// What the chosen samples weigh in each node, and sums over nodes.

import { NONE } from "profile";
import { multipleOf } from "thinning";
import { Tree } from "tree";
import { describeWait, kindOfWait, kindsOfWaits } from "waits";

/** So much was sampled in this run, and so much in the base. Repeats count as their mean run. */
export class Amount {
  weight = 0;
  samples = 0;
  baseWeight = 0;
  baseSamples = 0;
  /** Where a side has repeats, what each run has added to the weights. */
  ofRuns = null;
  /** Whether it lies under a heading such as JIT compilation. */
  isOverhead = false;

  /** Good for a figure, but not for a verdict: the runs are not kept apart. */
  static sum(amounts) {
    const sum = new Amount();
    for (const amount of amounts) {
      sum.add(false, amount.weight, amount.samples);
      sum.add(true, amount.baseWeight, amount.baseSamples);
    }
    return sum;
  }

  get isEmpty() {
    return this.weight + this.baseWeight === 0;
  }

  add(isBase, weight, samples) {
    if (isBase) {
      this.baseWeight += weight;
      this.baseSamples += samples;
    } else {
      this.weight += weight;
      this.samples += samples;
    }
  }

  addOfRun(run, weight) {
    this.ofRuns ??= [];
    this.ofRuns[run] = (this.ofRuns[run] ?? 0) + weight;
  }
}

/** A weight and a number of samples for each node. */
class Column {
  constructor({ tree, baseStart, hasRepeats }) {
    this.weight = new Float64Array(tree.size);
    this.samples = new Uint32Array(tree.size);
    this.baseStart = baseStart;
    this.starts = hasRepeats ? tree.starts : null;
  }

  addTo(amount, node) {
    amount.add(node >= this.baseStart, this.weight[node], this.samples[node]);
    if (!this.starts) return;
    const run = this.starts.findLastIndex((start) => start <= node);
    amount.addOfRun(run, this.weight[node]);
  }
}

export class Measure {
  whole = new Amount();
  /** For each run, what its weights are multiplied by. */
  #scales;

  /** `runs` are what selection.js makes of the view. */
  constructor(profile, runs, folding) {
    this.profile = profile;
    this.runs = runs;
    this.folding = folding;
    this.tree = new Tree(profile, runs, folding);
    this.hasBase = runs.some((run) => run.isBase);
    this.isEstimate = runs.some((run) => run.least);
    this.hasRepeats = runs.length > 1 + this.hasBase;
    this.baseStart = this.tree.starts[runs.findIndex((run) => run.isBase)] ?? this.tree.size;
    this.#scales = runs.map((run) => scaleOf(run, runs));
    this.self = this.#selfColumn(NONE);
    this.total = this.#totalColumn(this.self);
    for (let node = 0; node < this.tree.size; node = this.tree.end[node]) {
      this.total.addTo(this.whole, node);
    }
    /** The parts of self and total in which threads waited: one for each state and reason. */
    this.waits = kindsOfWaits(profile, runs).map((kind) => {
      const self = this.#selfColumn(kind);
      return { ...describeWait(profile, kind), self, total: this.#totalColumn(self) };
    });
    this.hasWaits = profile.hasWaits[profile.tallyEvent[runs[0].tallies[0]]] ?? false;
  }

  addTally(amount, run, tally) {
    const { tallyWeight, tallySamples } = this.profile;
    const multiple = multipleOf(this.runs[run], tallyWeight[tally]);
    const weight = tallyWeight[tally] * multiple * this.#scales[run];
    amount.add(this.runs[run].isBase, weight, Math.round(tallySamples[tally] * multiple));
    if (this.hasRepeats) amount.addOfRun(run, weight);
  }

  /** The nodes of a method, in order. */
  nodesOf(wanted) {
    const { method, size } = this.tree;
    const nodes = [];
    for (let node = 0; node < size; node++) {
      if (method[node] === wanted) nodes.push(node);
    }
    return nodes;
  }

  /**
   * A row with self and total for each key that `keyOf` gives a node; it may say NONE. `nodes` are
   * in order, and null stands for all. `columns` may be one of `waits`.
   *
   * A sample counts once in a total, however often recursion puts the key on its stack: a node is
   * passed over while it lies below the last one that was counted for its key.
   */
  sumBy(nodes, keyOf, columns = this) {
    const { self, total } = columns;
    const { end, size } = this.tree;
    const count = nodes ? nodes.length : size;
    const rows = [];
    for (let at = 0; at < count; at++) {
      const node = nodes ? nodes[at] : at;
      const key = keyOf(node);
      if (key === NONE) continue;
      rows[key] ??= { key, self: new Amount(), total: new Amount(), countedUpTo: 0 };
      const row = rows[key];
      if (self.weight[node]) self.addTo(row.self, node);
      if (node >= row.countedUpTo) {
        total.addTo(row.total, node);
        row.countedUpTo = end[node];
      }
    }
    return Object.values(rows);
  }

  /** Of the tallies of one kind of wait, or with NONE of all. */
  #selfColumn(kind) {
    const { tallyWeight, tallySamples } = this.profile;
    const self = new Column(this);
    this.runs.forEach(({ tallies }, run) => {
      const leaves = this.tree.leaves[run];
      const scale = this.#scales[run];
      for (let at = 0; at < tallies.length; at++) {
        const tally = tallies[at];
        if (kind !== NONE && kindOfWait(this.profile, tally) !== kind) continue;
        const multiple = multipleOf(this.runs[run], tallyWeight[tally]);
        self.weight[leaves[at]] += tallyWeight[tally] * multiple * scale;
        self.samples[leaves[at]] += Math.round(tallySamples[tally] * multiple);
      }
    });
    return self;
  }

  #totalColumn(self) {
    const { parent, size } = this.tree;
    const total = new Column(this);
    const { weight, samples } = total;
    weight.set(self.weight);
    samples.set(self.samples);
    for (let node = size - 1; node >= 0; node--) {
      if (parent[node] === NONE) continue;
      weight[parent[node]] += weight[node];
      samples[parent[node]] += samples[node];
    }
    return total;
  }
}

/** Each repeat has the same say, whatever its length, and together they weigh as their mean does. */
function scaleOf({ isBase, weight }, runs) {
  const side = runs.filter((run) => run.isBase === isBase);
  const mean = side.reduce((sum, run) => sum + run.weight, 0) / side.length;
  return mean / side.length / (weight || 1);
}
