// The kinds of code, which give frames and swatches their colours.

import { element } from "elements";
import { remembered } from "remembered";

const KIND_NAMES = {
  jit: "JIT code",
  inlined: "Inlined JIT code",
  interpreted: "Interpreted",
  native: "Native code",
  "inlined-native": "Inlined native code",
  kernel: "Kernel",
  unknown: "No name",
  note: "The callers are not known",
  heading: "Stacks without a frame to show",
};

export function kindName(kind) {
  return KIND_NAMES[kind];
}

export const kindsShown = remembered(({ frameKind, kinds }, isShown) => {
  const shown = new Set(frameKind.filter((_, frame) => isShown[frame]));
  return new Set([...shown].map((kind) => kinds[kind]));
});

export function kindOf(profile, frame) {
  return profile.kinds[profile.frameKind[frame]];
}

/** Returns a function that gives the kind in which most of a method's samples found it. */
export function usualKinds({ profile, tree, total }) {
  const { kinds, frameKind, methods } = profile;
  const weights = new Float64Array(methods.length * kinds.length);
  for (let node = 0; node < tree.size; node++) {
    weights[tree.method[node] * kinds.length + frameKind[tree.frame[node]]] += total.weight[node];
  }
  return (method) => {
    const own = weights.subarray(method * kinds.length, (method + 1) * kinds.length);
    return kinds[own.indexOf(Math.max(...own))];
  };
}

export function swatch(kind) {
  return element("i", { class: kind, role: "img", "aria-label": KIND_NAMES[kind] });
}
