// What the chosen samples weigh in each node, and sums over nodes.

import { NONE } from "profile";
import { Tree } from "tree";

/** So much was sampled in this run, and so much in the base. */
export class Amount {
  weight = 0;
  samples = 0;
  baseWeight = 0;
  baseSamples = 0;

  static sum(amounts) {
    const sum = new Amount();
    for (const amount of amounts) {
      sum.weight += amount.weight;
      sum.samples += amount.samples;
      sum.baseWeight += amount.baseWeight;
      sum.baseSamples += amount.baseSamples;
    }
    return sum;
  }

  get isEmpty() {
    return this.weight + this.baseWeight === 0;
  }
}

/** A weight and a number of samples for each node. */
class Column {
  constructor(size, baseStart) {
    this.weight = new Float64Array(size);
    this.samples = new Float64Array(size);
    this.baseStart = baseStart;
  }

  addTo(amount, node) {
    if (node < this.baseStart) {
      amount.weight += this.weight[node];
      amount.samples += this.samples[node];
    } else {
      amount.baseWeight += this.weight[node];
      amount.baseSamples += this.samples[node];
    }
  }
}

export class Measure {
  whole = new Amount();

  /** `selection` is what selection.js makes of the view. */
  constructor(profile, selection) {
    const { runs } = selection;
    this.profile = profile;
    this.selection = selection;
    this.tree = new Tree(profile, runs);
    this.hasBase = runs.some((run) => run.isBase);
    this.baseStart = this.tree.starts[runs.findIndex((run) => run.isBase)] ?? this.tree.size;
    this.self = this.#selfColumn();
    this.total = this.#totalColumn();
  }

  /**
   * A row with self and total for each key that `keyOf` gives a node; it may say NONE.
   *
   * A sample counts once in a total, however often recursion puts the key on its stack: a node is
   * passed over while it lies below the last one that was counted for its key.
   */
  sumBy(keyOf) {
    const { end, size } = this.tree;
    const rows = [];
    for (let node = 0; node < size; node++) {
      const key = keyOf(node);
      if (key === NONE) continue;
      rows[key] ??= { key, self: new Amount(), total: new Amount(), countedUpTo: 0 };
      const row = rows[key];
      if (this.self.weight[node]) this.self.addTo(row.self, node);
      if (node >= row.countedUpTo) {
        this.total.addTo(row.total, node);
        row.countedUpTo = end[node];
      }
    }
    return Object.values(rows);
  }

  #selfColumn() {
    const { tallyWeight, tallySamples } = this.profile;
    const self = new Column(this.tree.size, this.baseStart);
    this.selection.runs.forEach(({ tallies }, run) => {
      const leaves = this.tree.leaves[run];
      for (let at = 0; at < tallies.length; at++) {
        self.weight[leaves[at]] += tallyWeight[tallies[at]];
        self.samples[leaves[at]] += tallySamples[tallies[at]];
      }
    });
    return self;
  }

  #totalColumn() {
    const { parent, size } = this.tree;
    const total = new Column(size, this.baseStart);
    for (let node = size - 1; node >= 0; node--) {
      total.weight[node] += this.self.weight[node];
      total.samples[node] += this.self.samples[node];
      if (parent[node] === NONE) {
        total.addTo(this.whole, node);
      } else {
        total.weight[parent[node]] += total.weight[node];
        total.samples[parent[node]] += total.samples[node];
      }
    }
    return total;
  }
}
