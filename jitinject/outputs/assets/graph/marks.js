// Where some frames lie in the measured tree: those that a search found, or those of one method.

import { Amount } from "measure";
import { NONE } from "profile";

export class Marks {
  /** The samples that have a marked frame on their stack. */
  total = new Amount();
  /** For each node, whether it or one of its callers is marked. */
  #isAtOrAbove;
  /** For each node, whether it or anything that it calls is marked. */
  #isAtOrBelow;

  /** `frames` says for each frame whether it is marked. */
  constructor(measure, frames) {
    const { parent, frame, size } = measure.tree;
    this.measure = measure;
    this.frames = frames;
    this.#isAtOrAbove = new Uint8Array(size);
    this.#isAtOrBelow = new Uint8Array(size);
    for (let node = 0; node < size; node++) {
      const isAbove = parent[node] !== NONE && this.#isAtOrAbove[parent[node]];
      this.#isAtOrAbove[node] = isAbove | frames[frame[node]];
      if (!frames[frame[node]]) continue;
      if (!isAbove) measure.total.addTo(this.total, node);
      for (let up = node; up !== NONE && !this.#isAtOrBelow[up]; up = parent[up]) {
        this.#isAtOrBelow[up] = 1;
      }
    }
  }

  has(box) {
    const { frame } = this.measure.tree;
    return box.nodes.some((node) => this.frames[frame[node]]);
  }

  /** Whether the box is marked, or any that the graph would draw below it. */
  liesUnder(box) {
    const reaches = box.isInverted ? this.#isAtOrAbove : this.#isAtOrBelow;
    return box.nodes.some((node) => reaches[node]);
  }
}
