// Looks behind a helper in which all work ends. profile/comparing/causes.py gives the reasons.

import { Amount } from "measure";
import { NONE } from "profile";

/** A method's self by caller, at the first level where it has several; or undefined. */
export function selfByCallers(measure, method, sizeOf) {
  const { tree, self, profile } = measure;
  const leaves = measure.nodesOf(method).filter((node) => self.weight[node]);
  let callers = leaves;
  for (let level = 0; level < profile.rules.LEVELS_OF_CALLERS; level++) {
    callers = callers.map((node) => tree.parent[node] ?? NONE);
    const parts = new Map();
    callers.forEach((node, at) => {
      if (!parts.has(tree.method[node])) parts.set(tree.method[node], new Amount());
      self.addTo(parts.get(tree.method[node]), leaves[at]);
    });
    const amounts = [...parts.values()];
    const limit = profile.rules.ONLY_CALLER * sizeOf(Amount.sum(amounts));
    if (amounts.every((amount) => sizeOf(amount) < limit)) return amounts;
  }
  return undefined;
}

/** For each method, the change that is due to it. `rows` are those of all methods. */
export function changesDue(measure, rows, figures) {
  const due = new Float64Array(measure.profile.methods.length);
  const isNew = new Uint8Array(due.length);
  for (const { key, self, total } of rows) {
    due[key] = figures.change(self);
    isNew[key] = !total.baseWeight;
  }
  const calls = callsIn(measure).map(({ caller, callee, total }) => {
    const base = figures.baseShare(total);
    return { caller, callee, base, now: base + figures.change(total) };
  });
  for (const [callee, own] of Map.groupBy(calls, (call) => call.callee)) {
    const called = own.reduce((sum, { base }) => sum + base, 0);
    const ratios = own
      .filter(({ base }) => base > 0 && base >= measure.profile.rules.SIZEABLE_CALLER * called)
      .map(({ now, base }) => now / base);
    const alike = ratios.length
      ? Math.min(Math.max(1, Math.min(...ratios)), Math.max(...ratios))
      : 1;
    for (const { caller, now, base } of own) {
      const rest = isNew[callee] && !isNew[caller] ? 0 : now - alike * base;
      due[caller] += rest;
      due[callee] -= rest;
    }
  }
  return due;
}

/** Each different pair of a caller and a callee, with its total. */
function callsIn(measure) {
  const { method, parent } = measure.tree;
  const count = measure.profile.methods.length;
  const numbers = new Map();
  const pairs = [];
  const rows = measure.sumBy(null, (node) => {
    const [caller, callee] = [method[parent[node]], method[node]];
    if (caller === undefined || caller === callee) return NONE;
    const key = caller * count + callee;
    if (!numbers.has(key)) numbers.set(key, pairs.push({ caller, callee }) - 1);
    return numbers.get(key);
  });
  return rows.map(({ key, total }) => ({ ...pairs[key], total }));
}
