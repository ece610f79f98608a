// The kinds of code, which give frames and swatches their colours.

import { element } from "elements";

export const KIND_NAMES = {
  jit: "JIT code",
  inlined: "Inlined JIT code",
  native: "Native code",
  kernel: "Kernel",
  unknown: "No name",
};
const KINDS = Object.keys(KIND_NAMES);

/** For each frame, the place of its kind in `KINDS`. */
export function kindsOfFrames({ frameCode, codes }) {
  return Uint8Array.from(frameCode, (code) => KINDS.indexOf(codes[code]));
}

export function kindOf(profile, frame) {
  return KINDS[profile.frameKind[frame]];
}

/** Returns a function that gives the kind in which most of a method's samples found it. */
export function usualKinds({ profile, tree, total }) {
  const weights = new Float64Array(profile.methods.length * KINDS.length);
  for (let node = 0; node < tree.size; node++) {
    const kind = profile.frameKind[tree.frame[node]];
    weights[tree.method[node] * KINDS.length + kind] += total.weight[node];
  }
  return (method) => {
    const own = weights.subarray(method * KINDS.length, (method + 1) * KINDS.length);
    return KINDS[own.indexOf(Math.max(...own))];
  };
}

export function swatch(kind) {
  return element("i", { class: kind, role: "img", "aria-label": KIND_NAMES[kind] });
}
