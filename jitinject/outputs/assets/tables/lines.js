// Sums by source line, whichever method the line's code was compiled into.

import { placeOf } from "names";
import { NONE } from "profile";

/** Numbers the distinct `file:line`s: their texts, and for each frame its number or NONE. */
export function numberLines(profile) {
  const numbers = new Map();
  const places = [];
  const framePlace = Int32Array.from(profile.frameLine, (line, frame) => {
    if (!line) return NONE;
    const place = placeOf(profile, frame);
    // Java gives a file no folder, so the package tells one List.java from another.
    const key = place.includes("/")
      ? place
      : `${profile.methods[profile.frameMethod[frame]].package} ${place}`;
    if (!numbers.has(key)) numbers.set(key, places.push(place) - 1);
    return numbers.get(key);
  });
  return { places, framePlace };
}

/**
 * A row for each line, with the method that has most of it. `frames` may say which frames count.
 * Lines of two recordings are not compared, since an edit moves them: the base is left out.
 */
export function hotLines(measure, frames) {
  const { profile, tree, total } = measure;
  const end = profile.hasBase ? measure.baseStart : tree.size;
  const frameWeights = new Float64Array(profile.framePlace.length);
  const rows = measure.sumBy(null, (node) => {
    const frame = tree.frame[node];
    if (node >= end || (frames && !frames[frame])) return NONE;
    frameWeights[frame] += total.weight[node];
    return profile.framePlace[frame];
  });
  const heaviest = [];
  profile.framePlace.forEach((place, frame) => {
    if (frameWeights[frame] > (frameWeights[heaviest[place]] ?? 0)) heaviest[place] = frame;
  });
  for (const row of rows) row.method = profile.frameMethod[heaviest[row.key]];
  return rows;
}
