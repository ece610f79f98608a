// Chooses a range on the timeline, with the pointer or with the keys.

import { go, preview, view } from "address";
import { byId } from "elements";
import { clamp, rangeField } from "ranges";

/** After a preview, the pointer has the page to itself for so many times as long as that took. */
const PAUSE = 4;
/** In pixels. A shorter drag is a click, which shows the whole run. */
const SHORTEST_DRAG = 3;
/** An arrow key moves by so small a part of the run, or by one bin. */
const KEY_STEPS = 100;

export function listenToDrags(profile, timeline) {
  const track = byId("track");
  const { count } = profile.bins;
  let timer = null;
  let nextPreview = 0;
  /** While the pointer is down: where it went down, and the edge that stays. */
  let drag = null;

  const isOfBase = () => Boolean(drag?.isOfBase);
  const current = () => (isOfBase() ? timeline.base : timeline.range);
  const changeTo = (range) =>
    isOfBase()
      ? { against: rangeField(profile, range) || "," }
      : { time: rangeField(profile, range) };

  /** The band moves at once, and the rest of the page as soon as it can. */
  function propose(range) {
    if (range.first === current().first && range.end === current().end) return;
    if (isOfBase()) timeline.showBase(range);
    else timeline.showRange(range);
    timer ??= setTimeout(follow, nextPreview - performance.now());
  }

  function follow() {
    const began = performance.now();
    timer = null;
    preview(changeTo(current()));
    nextPreview = performance.now() + PAUSE * (performance.now() - began);
  }

  function settle(range, gesture) {
    clearTimeout(timer);
    timer = null;
    go(changeTo(range), gesture);
  }

  function edgeAt(x) {
    const { left, width } = track.getBoundingClientRect();
    return clamp(Math.round(((x - left) / width) * count), 0, count);
  }

  track.addEventListener("pointerdown", ({ target, button, clientX, pointerId }) => {
    if (button !== 0) return;
    const { first, end } = timeline.range;
    const anchor = { "range-first": end, "range-end": first }[target.id];
    drag = { x: clientX, anchor: anchor ?? edgeAt(clientX), isClick: anchor === undefined };
    drag.isOfBase = drag.isClick && Boolean(timeline.base) && view.drag === "base";
    track.setPointerCapture(pointerId);
  });
  track.addEventListener("pointermove", ({ clientX }) => {
    if (!drag || (drag.isClick && Math.abs(clientX - drag.x) < SHORTEST_DRAG)) return;
    drag.isClick = false;
    const first = Math.min(drag.anchor, edgeAt(clientX), count - 1);
    propose({ first, end: Math.max(drag.anchor, edgeAt(clientX), first + 1) });
  });
  for (const name of ["pointerup", "pointercancel"]) {
    track.addEventListener(name, () => {
      // The browser cancels a touch that turns out to scroll the page.
      if (!drag) return;
      const showsAll = drag.isClick && name === "pointerup" && !timeline.base;
      settle(showsAll ? { first: 0, end: count } : current());
      drag = null;
      if (name === "pointerup") timeline.focus();
    });
  }

  track.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && (view.time || view.against)) {
      event.preventDefault();
      timeline.showWholeRun();
    }
    const range = movedByKey(timeline.range, event, count);
    if (!range) return;
    event.preventDefault();
    propose(range);
  });
  track.addEventListener("keyup", (event) => {
    if (movedByKey(timeline.range, event, count)) settle(timeline.range, "arrow keys");
  });
}

/** A key moves the edge that has the focus, or with Shift the whole range. Null for other keys. */
function movedByKey({ first, end }, { key, target, shiftKey, altKey, metaKey }, count) {
  const step = Math.ceil(count / KEY_STEPS);
  const move = {
    ArrowLeft: -step,
    ArrowRight: step,
    ArrowDown: -1,
    ArrowUp: 1,
    PageDown: -10 * step,
    PageUp: 10 * step,
    Home: -count,
    End: count,
  }[key];
  if (!move || altKey || metaKey) return null;
  if (shiftKey) {
    const shift = clamp(move, -first, count - end);
    return { first: first + shift, end: end + shift };
  }
  if (target.id === "range-first") return { first: clamp(first + move, 0, end - 1), end };
  return { first, end: clamp(end + move, first + 1, count) };
}
