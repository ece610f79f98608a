// The tree that the graph draws. A box merges the nodes of one method that the same methods lead
// to, whatever their lines and tiers. Its children are worked out when they are first drawn.

import { shortKey } from "address";
import { Amount } from "measure";
import { NONE, plainlyNamed } from "profile";

const ALL = plainlyNamed("All");

export class Box {
  amount = new Amount();
  /** The nodes of its method. */
  nodes = [];
  /** For each of those, the node whose samples it stands for: itself, or if inverted a leaf. */
  sources = [];
  #children;

  constructor(measure, isInverted, parent = null, method = NONE) {
    this.measure = measure;
    this.isInverted = isInverted;
    this.parent = parent;
    this.method = method;
    this.depth = parent ? parent.depth + 1 : 0;
    if (parent) this.amount.isOverhead = measure.profile.methods[method].isOverhead;
    else this.amount = measure.whole;
  }

  get children() {
    this.#children ??= this.#findChildren();
    return this.#children;
  }

  /** Its method's name, with the parts of that. */
  get named() {
    return this.parent ? this.measure.profile.methods[this.method] : ALL;
  }

  get isHeading() {
    return Boolean(this.measure.profile.methods[this.method]?.isHeading);
  }

  /** The way from the root down to here, as the address holds it. */
  get path() {
    const steps = [];
    for (let box = this; box.parent; box = box.parent) steps.push(box.#step);
    return steps.reverse().join(".");
  }

  /** The box at the end of a path, or as far along it as there is one. */
  follow(path) {
    let box = this;
    for (const step of path.split(".")) {
      const child = box.children.find((one) => one.#step === step);
      if (!child) break;
      box = child;
    }
    return box;
  }

  /** What a column of the measure has for the samples that the box stands for. */
  sum(column) {
    const amount = new Amount();
    for (const node of this.sources) column.addTo(amount, node);
    return amount;
  }

  /**
   * How it divides by a property of its frames: pairs of a value and its part, the largest first.
   * The base has a say only where this run lacks the box, since an edit moves lines.
   */
  partsBy(propertyOf) {
    const { tree, baseStart } = this.measure;
    const { weight } = this.#column;
    const whole = this.amount.weight || this.amount.baseWeight;
    const parts = new Map();
    this.nodes.forEach((node, at) => {
      if (node >= baseStart && this.amount.weight) return;
      const value = propertyOf(tree.frame[node]);
      parts.set(value, (parts.get(value) ?? 0) + weight[this.sources[at]] / whole);
    });
    return [...parts].sort((a, b) => b[1] - a[1]);
  }

  get #step() {
    return shortKey(this.measure.profile.methods[this.method].key);
  }

  get #column() {
    return this.isInverted ? this.measure.self : this.measure.total;
  }

  #findChildren() {
    const { measure, isInverted } = this;
    const { parent, end, method, size } = measure.tree;
    const column = this.#column;
    const children = new Map();
    const add = (node, source) => {
      if (!column.weight[source]) return;
      let child = children.get(method[node]);
      if (!child) {
        child = new Box(measure, isInverted, this, method[node]);
        children.set(method[node], child);
      }
      child.nodes.push(node);
      child.sources.push(source);
      column.addTo(child.amount, source);
    };
    if (!this.parent) {
      for (let node = 0; node < size; node = isInverted ? node + 1 : end[node]) add(node, node);
    }
    this.nodes.forEach((node, at) => {
      if (!isInverted) {
        for (let callee = node + 1; callee < end[node]; callee = end[callee]) add(callee, callee);
      } else if (parent[node] !== NONE) {
        add(parent[node], this.sources[at]);
      }
    });
    return [...children.values()];
  }
}
