// The tree that the graph draws. A box merges the nodes of one method that the same methods lead
// to, whatever their lines and tiers. Its children are worked out when they are first drawn.

import { Amount } from "measure";
import { NONE } from "profile";

export class Box {
  amount = new Amount();
  /** The nodes of its method. */
  nodes = [];
  /** For each of those, the node whose samples it stands for: itself, or if inverted a leaf. */
  sources = [];
  #children;

  constructor(tree, parent, method) {
    this.tree = tree;
    this.parent = parent;
    this.method = method;
    this.depth = parent ? parent.depth + 1 : 0;
  }

  static root(measure, inverted) {
    const column = inverted ? measure.self : measure.total;
    const root = new Box({ measure, inverted, column }, null, NONE);
    root.amount = measure.whole;
    return root;
  }

  get children() {
    this.#children ??= this.#findChildren();
    return this.#children;
  }

  /** The methods from below the root down to here. */
  get path() {
    const methods = [];
    for (let box = this; box.parent; box = box.parent) methods.push(box.method);
    return methods.reverse();
  }

  /** The box at the end of a path, or as far along it as there is one. */
  follow(path) {
    let box = this;
    for (const method of path) {
      const child = box.children.find((one) => one.method === method);
      if (!child) break;
      box = child;
    }
    return box;
  }

  /** The part of its amount in which its own code was running. Not for an inverted tree. */
  get self() {
    const amount = new Amount();
    for (const node of this.nodes) this.tree.measure.self.addTo(amount, node);
    return amount;
  }

  /** Its samples by a property of their frames, as pairs of value and count; most first. */
  samplesBy(propertyOf) {
    const { column, measure } = this.tree;
    const counts = new Map();
    this.nodes.forEach((node, at) => {
      const value = propertyOf(measure.profile.nodeFrame[node]);
      counts.set(value, (counts.get(value) ?? 0) + column.samples[this.sources[at]]);
    });
    return [...counts].sort((a, b) => b[1] - a[1]);
  }

  #findChildren() {
    const { column, inverted, measure } = this.tree;
    const { parent, end, method } = measure.profile;
    const children = new Map();
    const add = (node, source) => {
      if (!column.samples[source]) return;
      let child = children.get(method[node]);
      if (!child) {
        child = new Box(this.tree, this, method[node]);
        children.set(method[node], child);
      }
      child.nodes.push(node);
      child.sources.push(source);
      column.addTo(child.amount, source);
    };
    if (!this.parent) {
      for (let node = 0; node < end.length; node = inverted ? node + 1 : end[node]) add(node, node);
    }
    this.nodes.forEach((node, at) => {
      if (!inverted) {
        for (let callee = node + 1; callee < end[node]; callee = end[callee]) add(callee, callee);
      } else if (parent[node] !== NONE) {
        add(parent[node], this.sources[at]);
      }
    });
    return [...children.values()];
  }
}
