// Works out all that a view shows. Each step is repeated only when what it depends on has changed.

import { Box } from "boxes";
import { choose } from "choices";
import { lineColumns, methodColumns, orderOf, sorted } from "columns";
import { Figures } from "figures";
import { usualKinds } from "kinds";
import { hotLines } from "lines";
import { Marks } from "marks";
import { Measure } from "measure";
import { search } from "search";
import { select } from "selection";

/** Keeps the last result of `compute`, for as long as the arguments stay the same. */
export function remembered(compute) {
  let last;
  return (...given) => {
    if (!last || given.some((value, at) => value !== last.given[at])) {
      last = { given, result: compute(...given) };
    }
    return last.result;
  };
}

const measureOf = remembered((profile, process, thread, event) => {
  const chosen = choose(profile, { process, thread, event });
  return new Measure(profile, select(profile, chosen.event, chosen.threads));
});

/** The sums that the tables and the panel share. */
const sumsOf = remembered((measure, compare) => {
  const methods = measure.sumBy((node) => measure.tree.method[node]);
  for (const row of methods) row.method = row.key;
  const figures = new Figures(measure, measure.hasBase && compare === "amounts");
  return { measure, methods, figures, usualKind: usualKinds(measure) };
});

const rootOf = remembered((measure, isInverted) => new Box(measure, isInverted));
const searchOf = remembered(search);
const foundOf = remembered((measure, frames) => frames && new Marks(measure, frames));
const chosenOf = remembered((measure, frames) => frames && new Marks(measure, frames));

const framesOfMethod = remembered((profile, key) => {
  const number = profile.methods.findIndex((method) => method.key === key);
  return number < 0 ? undefined : Uint8Array.from(profile.frameMethod, (one) => one === number);
});

const methodsFoundOf = remembered(({ measure, methods }, frames) => {
  if (!frames) return methods;
  const { frame, method, size } = measure.tree;
  const isFound = new Uint8Array(measure.profile.methods.length);
  for (let node = 0; node < size; node++) isFound[method[node]] |= frames[frame[node]];
  return methods.filter((row) => isFound[row.key]);
});

const listOf = remembered((sums, frames, ofLines, sort) => {
  const columns = ofLines ? lineColumns(sums) : methodColumns(sums);
  const rows = ofLines ? hotLines(sums.measure, frames) : methodsFoundOf(sums, frames);
  const order = orderOf(columns, sort);
  return { columns, order, rows: sorted(rows, order), noun: ofLines ? "line" : "method" };
});

export function sceneOf(profile, view) {
  const measure = measureOf(profile, view.process, view.thread, view.event);
  const sums = sumsOf(measure, view.compare);
  const { frames, fault } = searchOf(profile, view.search) ?? {};
  const list = listOf(sums, frames, view.table === "lines", view.sort);
  const zoomed = rootOf(measure, view.view === "inverted").follow(view.zoom);
  const skip = Number.parseInt(view.skip, 10);
  const isChosen = view.method
    ? (row) => profile.methods[row.key].key === view.method
    : (row) => row.key === list.rows[0]?.method;
  return {
    measure,
    sums,
    figures: sums.figures,
    list,
    zoomed,
    skip: skip > 0 && skip < zoomed.children.length ? skip : 0,
    byBase: measure.hasBase && view.widths === "base",
    found: foundOf(measure, frames),
    methodsFound: methodsFoundOf(sums, frames),
    searchFault: fault,
    chosen: chosenOf(measure, framesOfMethod(profile, view.method)),
    /** The row of the method in the panel: the chosen one, or else the table's first. */
    row: sums.methods.find(isChosen),
  };
}
