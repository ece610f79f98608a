// How a method's self time divides among its own code and the frames that are not shown.

import { kindOf } from "kinds";
import { Amount } from "measure";
import { NONE } from "profile";
import { describeWait, kindOfWait } from "waits";

/**
 * Rows of { method, frame, where, amount }. `method` and `frame` are NONE for its own code. `where`
 * is "kernel", the words for a wait, or "".
 */
export function divideSelf(measure, method) {
  const { profile, tree, runs, folding } = measure;
  const rows = new Map();
  runs.forEach(({ tallies }, run) => {
    const leaves = tree.leaves[run];
    for (let at = 0; at < tallies.length; at++) {
      if (tree.method[leaves[at]] !== method) continue;
      const tally = tallies[at];
      const leaf = profile.tallyNode[tally];
      const frame = tellingFrame(profile, folding, leaf);
      const isKernel = frame !== NONE && kindOf(profile, profile.nodeFrame[leaf]) === "kernel";
      const wait = kindOfWait(profile, tally);
      const where = wait ? describeWait(profile, wait).words : isKernel ? "kernel" : "";
      const inner = frame === NONE ? NONE : profile.frameMethod[frame];
      const key = `${inner} ${where}`;
      if (!rows.has(key)) rows.set(key, { method: inner, frame, where, amount: new Amount() });
      measure.addTally(rows.get(key).amount, run, tally);
    }
  });
  for (const { amount } of rows.values()) amount.isOverhead = profile.methods[method].isOverhead;
  return [...rows.values()];
}

/**
 * Of the hidden frames at the end of a stack, the one that tells the reader most: the call into a
 * folded package, or else the last function outside the kernel, or else the way into the kernel.
 */
function tellingFrame(profile, { isShown, isFolded }, leaf) {
  const { parent, nodeFrame } = profile;
  let telling = NONE;
  for (let node = leaf; node !== NONE && !isShown[nodeFrame[node]]; node = parent[node]) {
    const frame = nodeFrame[node];
    if (telling === NONE || kindOf(profile, telling) === "kernel" || isFolded[frame])
      telling = frame;
  }
  return telling;
}
