// What the chosen event and threads weigh in each node, and sums over nodes.

import { NONE } from "profile";

/** So much was sampled in this run, and so much in the base. */
export class Amount {
  weight = 0;
  samples = 0;
  baseWeight = 0;
  baseSamples = 0;

  get isEmpty() {
    return this.samples + this.baseSamples === 0;
  }
}

class Column {
  constructor(profile) {
    this.weight = new Float64Array(profile.parent.length);
    this.samples = new Float64Array(profile.parent.length);
    this.baseStart = profile.baseStart;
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
  /** `threads` says for each thread whether it is chosen. */
  constructor(profile, event, threads) {
    const { parent, tallyNode, tallyEvent, tallyThread } = profile;
    this.profile = profile;
    this.event = profile.events[event];
    const self = new Column(profile);
    for (let tally = 0; tally < tallyNode.length; tally++) {
      if (tallyEvent[tally] === event && threads[tallyThread[tally]]) {
        self.weight[tallyNode[tally]] += profile.tallyWeight[tally];
        self.samples[tallyNode[tally]] += profile.tallySamples[tally];
      }
    }
    const total = new Column(profile);
    this.whole = new Amount();
    for (let node = parent.length - 1; node >= 0; node--) {
      total.weight[node] += self.weight[node];
      total.samples[node] += self.samples[node];
      if (parent[node] === NONE) {
        total.addTo(this.whole, node);
      } else {
        total.weight[parent[node]] += total.weight[node];
        total.samples[parent[node]] += total.samples[node];
      }
    }
    this.self = self;
    this.total = total;
  }

  /**
   * A row with self and total for each key that `keyOf` gives a node; it may say NONE.
   *
   * A sample counts once in a total, however often recursion puts the key on its stack: a node is
   * passed over while it lies below the last one that was counted for its key.
   */
  sumBy(keyOf) {
    const { end } = this.profile;
    const rows = [];
    for (let node = 0; node < end.length; node++) {
      const key = this.total.samples[node] ? keyOf(node) : NONE;
      if (key === NONE) continue;
      rows[key] ??= { key, self: new Amount(), total: new Amount(), countedUpTo: 0 };
      const row = rows[key];
      if (this.self.samples[node]) this.self.addTo(row.self, node);
      if (node >= row.countedUpTo) {
        this.total.addTo(row.total, node);
        row.countedUpTo = end[node];
      }
    }
    return Object.values(rows);
  }
}
