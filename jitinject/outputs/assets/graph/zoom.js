// Keeps the zoom on its frame when other frames are hidden or shown, which changes the way to it.

import { shortKey } from "address";
import { NONE } from "profile";

/** The frame that the reader last chose, as long as the zoom is what we have made of that. */
let anchor = null;

/** Returns the path to the zoomed frame under another folding, or to the nearest that is shown. */
export function carriedZoom({ zoomed }, zoom, { isShown }) {
  if (!zoom || !zoomed.parent) return "";
  const { profile } = zoomed.measure;
  if (anchor?.zoom !== zoom) anchor = { frames: framesOnTheWay(zoomed), method: zoomed.named };
  const stepOf = (frame) => shortKey(profile.methods[profile.frameMethod[frame]].key);
  const { frames } = anchor;
  anchor.zoom = frames.length
    ? frames
        .filter((frame) => isShown[frame])
        .map(stepOf)
        .join(".")
    : zoom;
  anchor.isHidden = frames.length > 0 && !isShown[frames.at(-1)];
  return anchor.zoom;
}

/** Says it if the zoom had to move. */
export function zoomNote({ zoomed }, zoom) {
  if (anchor?.zoom !== zoom || (!anchor.isHidden && zoomed.named === anchor.method)) return "";
  return `${anchor.method.short} is not shown there now, so the zoom is on ${zoomed.named.short}.`;
}

/** All frames, hidden or not, on the heaviest of the stacks that a box stands for. */
function framesOnTheWay({ measure, nodes, sources, isInverted }) {
  const { profile, tree } = measure;
  const { weight } = isInverted ? measure.self : measure.total;
  const at = sources.reduce(
    (best, node, at) => (weight[node] > weight[sources[best]] ? at : best),
    0,
  );
  const own = tree.original[nodes[at]];
  const [first, end] = isInverted ? [tree.original[sources[at]], profile.parent[own]] : [own, NONE];
  const frames = [];
  for (let node = first; node !== end && node !== NONE; node = profile.parent[node]) {
    frames.push(profile.nodeFrame[node]);
  }
  return isInverted ? frames : frames.reverse();
}
