// Which frames are shown. The time of the others goes to their nearest caller that is shown.

import { patternOf } from "patterns";
import { FOLDED, NONE } from "profile";

export class Folding {
  #showsAFrame;

  /** With `sourceOnly`, only the program's own language is shown. `text` lists what to fold. */
  constructor(profile, sourceOnly, text) {
    const { frameIsSource } = profile;
    this.profile = profile;
    this.sourceOnly = sourceOnly;
    this.isFolded = foldedFrames(profile, wordsOf(text));
    this.isShown = this.isFolded.map(
      (isFolded, frame) => !isFolded && (!sourceOnly || frameIsSource[frame]),
    );
    this.#showsAFrame = pathsWithAFrame(profile, this.isShown);
  }

  /** The frame that stands for a tally's whole stack, or NONE if that has a frame to show. */
  headingOf(tally) {
    const { firstHeadingFrame, tallyHeading, tallyNode } = this.profile;
    if (this.#showsAFrame[tallyNode[tally]]) return NONE;
    return firstHeadingFrame + (this.sourceOnly ? tallyHeading[tally] : FOLDED);
  }
}

/** For each node, whether a frame down to it is shown. A note on a stack's end is not enough. */
function pathsWithAFrame({ parent, nodeFrame, frameKind, kinds }, isShown) {
  const note = kinds.indexOf("note");
  const shows = new Uint8Array(parent.length);
  for (let node = 0; node < parent.length; node++) {
    const frame = nodeFrame[node];
    const isOwn = isShown[frame] && frameKind[frame] !== note;
    shows[node] = isOwn || (parent[node] !== NONE && shows[parent[node]]) ? 1 : 0;
  }
  return shows;
}

export function wordsOf(text) {
  return text.split(/[\s,]+/).filter(Boolean);
}

/** The package or folder that the reader may want to fold with this method, or "". */
export function foldFor(method, file) {
  const path = method.path || file;
  const library = /\/(?:node_modules|(?:site|dist)-packages)\/(?:@[^/\s]+\/)?[^/\s,]+(?=\/)/;
  const [separator] = /^[.:]*/.exec(method.qualified.slice(method.package.length));
  if (/^[^\s,]+$/.test(method.package)) return `${method.package}${separator}*`;
  return library.exec(path)?.[0].slice(1) ?? /([^/\s,]+)\/[^/]+$/.exec(path)?.[1] ?? "";
}

function foldedFrames({ methods, files, frameMethod, frameFile }, words) {
  if (!words.length) return new Uint8Array(frameMethod.length);
  const patterns = words.map((word) => patternOf(word));
  const isInFolder = (path) => patterns.some(({ isOfPath }) => isOfPath(path));
  const byName = methods.map(
    (method) => isInFolder(method.path) || patterns.some(({ isOfName }) => isOfName(method)),
  );
  const byFile = files.map(isInFolder);
  // Where the name has the method's own file, that decides: a line may be inlined from another.
  return Uint8Array.from(
    frameMethod,
    (method, frame) => byName[method] || (!methods[method].path && byFile[frameFile[frame]]),
  );
}
