// Works out all that a view shows. Each step is repeated only when what it depends on has changed.

import { Activity } from "activity";
import { Box } from "boxes";
import { choose } from "choices";
import { byChange, lineColumns, methodColumns, orderOf, sorted } from "columns";
import { Comparison } from "comparison";
import { Figures } from "figures";
import { Folding } from "folding";
import { usualKinds } from "kinds";
import { hotLines } from "lines";
import { Marks } from "marks";
import { Measure } from "measure";
import { rangeOf } from "ranges";
import { remembered } from "remembered";
import { search } from "search";
import { runsOf, talliesOf } from "selection";
import { thinned } from "thinning";

/** What the lists choose. A drag leaves them alone. */
let choice;

/** The figures of a preview may be estimates. */
export function sceneOf(profile, view, isPreview) {
  const range = chosenRangeOf(profile, view.time);
  if (!isPreview)
    choice = choiceOf(profile, view.process, view.thread, view.event, view.state, range);
  const samples = samplesOf(profile, choice);
  const folding = foldingFor(profile, view);
  const against = baseRangeOf(profile, profile.hasBase ? "" : view.against);
  const measure = measureOf(profile, samples, folding, range, against, isPreview);
  const sums = sumsOf(measure, samples.event, view.compare);

  const { frames, fault } = searchOf(profile, view.search) ?? {};
  const list = listOf(sums, frames, view.table === "lines", view.sort);
  const chosen = methodOf(profile, view.method);
  const isAsDrawn = !(frames || view.sort || range || measure.hasBase);
  const inPanel = view.method ? chosen?.number : firstMethodOf(profile, list, isAsDrawn);
  const zoomed = rootOf(measure, view.view === "inverted").follow(view.zoom);
  const skip = Number.parseInt(view.skip, 10);
  return {
    event: samples.event,
    activity: samples.activity,
    folding,
    range,
    against,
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
    chosenMethod: profile.methods[chosen?.number],
    chosen: chosenOf(measure, chosen?.frames),
    /** The row of the method in the panel: the chosen one, or else the table's first. */
    row: sums.methods.find((row) => row.key === inPanel),
  };
}

export function foldingFor(profile, { frames, fold }) {
  const shown = ["source", "all"].includes(frames) ? frames : profile.firstFrames;
  return foldingOf(profile, shown === "source", fold);
}

/** The method that waited long, or else the table's first. A heading comes last. */
function firstMethodOf({ methods, findings }, { rows }, isAsDrawn) {
  const waiter = isAsDrawn && findings.find(({ kind }) => kind === "waiting")?.method;
  const row =
    rows.find(({ method }) => methods[method].name === waiter) ??
    rows.find(({ method }) => !methods[method].isHeading);
  return (row ?? rows[0])?.method;
}

/** As text, so that it stays the same when only the shares in the lists change. */
const choiceOf = remembered((profile, process, thread, event, state, range) =>
  JSON.stringify(choose(profile, { process, thread, event, state }, range)),
);

/** The samples that the lists choose, over the whole run. */
const samplesOf = remembered((profile, text) => {
  const choice = JSON.parse(text);
  const tallies = talliesOf(profile, choice);
  const activity = new Activity(profile, tallies[0]);
  return { event: profile.events[choice.event], tallies, activity };
});

const foldingOf = remembered((...given) => new Folding(...given));
const chosenRangeOf = remembered(rangeOf);
const baseRangeOf = remembered(rangeOf);

const measureOf = remembered((profile, { tallies }, folding, range, against, isPreview) => {
  const runs = runsOf(profile, tallies, range, against);
  return new Measure(profile, isPreview ? runs.map((run) => thinned(profile, run)) : runs, folding);
});

/** The sums that the tables and the panel share. */
const sumsOf = remembered((measure, event, compare) => {
  const methods = measure.sumBy(null, (node) => measure.tree.method[node]);
  for (const row of methods) {
    row.method = row.key;
    row.self.isOverhead = measure.profile.methods[row.key].isOverhead;
    row.total.isOverhead = row.self.isOverhead;
  }
  const figures = measure.hasBase
    ? new Comparison(measure, event, methods, compare)
    : new Figures(measure, event);
  return { measure, methods, figures, usualKind: usualKinds(measure) };
});

const rootOf = remembered((measure, isInverted) => new Box(measure, isInverted));
const searchOf = remembered(search);
const foundOf = remembered((measure, frames) => frames && new Marks(measure, frames));
const chosenOf = remembered((measure, frames) => frames && new Marks(measure, frames));

/** The number and the frames of the method with this key, if the profile has it. */
const methodOf = remembered((profile, key) => {
  const number = profile.methods.findIndex((method) => method.key === key);
  if (number < 0) return undefined;
  return { number, frames: Uint8Array.from(profile.frameMethod, (one) => one === number) };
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
  const order = orderOf(columns, sort, !ofLines && byChange(sums));
  return { columns, order, rows: sorted(rows, order), noun: ofLines ? "line" : "method" };
});
