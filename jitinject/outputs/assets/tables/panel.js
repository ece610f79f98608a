// The panel of the chosen method: its figures, text, hot lines, callers and callees.

import { go } from "address";
import { amountCell, changeCell, methodCell } from "cells";
import { byId, element, link, refill } from "elements";
import { divideSelf } from "inside";
import { kindOf, swatch } from "kinds";
import { list } from "lists";
import { nameElement, placeElement } from "names";
import { NONE } from "profile";
import { hasText, revealHottest, source } from "source";
import { summary } from "summary";
import { tiers } from "tiers";

/** A row with less of the method's total is only offered, so that the callers stay in sight. */
const SLIGHT = 0.01;

let shownKey;

/** `row` is the method's row in the table of methods. Without one, `absence` says why. */
export function showPanel(sums, row, absence) {
  if (!row) {
    refill(byId("method"), element("p", { class: "hint" }, absence));
    return;
  }
  const { measure } = sums;
  const method = measure.profile.methods[row.key];
  const first = hasText(method) ? [source, callers, lines] : [lines, callers, source];
  const parts = [summary, ...(method.isHeading ? [inside] : [...first, inside, callees, tiers])];
  const isSlight = (amount) =>
    sizeOf(amount, sums.figures) < SLIGHT * sizeOf(row.total, sums.figures);
  const chosen = { ...row, nodes: measure.nodesOf(row.key), isSlight };
  const panel = byId("method");
  refill(
    panel,
    parts.map((part) => part(sums, chosen)),
  );
  revealHottest(panel);
  if (row.key !== shownKey) panel.scrollTop = 0;
  shownKey = row.key;
}

/** Nothing, if all of its self time is in its own code. A click shows a hidden method. */
function inside({ measure, figures }, row) {
  const { profile, hasBase } = measure;
  const rows = divideSelf(measure, row.key).sort((a, b) => b.amount.weight - a.amount.weight);
  if (rows.every((one) => one.method === NONE && !one.where)) return null;
  const nameCell = ({ method, frame, where }) => {
    const tag = where && element("span", { class: "tag" }, where);
    if (method === NONE) return element("td", { class: "place" }, "Its own code", tag || null);
    const { name, key } = profile.methods[method];
    const isSource = profile.frameIsSource[frame];
    const click = () => go({ ...(isSource ? {} : { frames: "all" }), fold: "", method: key });
    const label = [
      swatch(kindOf(profile, frame)),
      nameElement(profile.methods[method]),
      tag || null,
    ];
    const button = element("button", { type: "button", title: name, click }, label);
    return element("td", { class: "method" }, button);
  };
  const cells = (one) => [
    amountCell(one.amount, figures),
    hasBase && changeCell(one.amount, figures),
    nameCell(one),
  ];
  const numbers = ["Self", hasBase && "Δ Self"];
  const firstRows = profile.methods[row.key].isHeading ? 20 : 5;
  return list({
    title: "Where its self time went",
    numbers,
    rows,
    cells,
    firstRows,
    isSlight: (one) => row.isSlight(one.amount),
  });
}

/** Lines of two recordings are not compared, since an edit moves them. */
function lines({ measure, figures }, row) {
  const { profile, tree, baseStart } = measure;
  const end = profile.hasBase ? baseStart : tree.size;
  const noLine = profile.places.length;
  const rows = measure.sumBy(row.nodes, (node) => {
    if (node >= end) return NONE;
    const place = profile.framePlace[tree.frame[node]];
    return place === NONE ? noLine : place;
  });
  if (rows.every((one) => one.key === noLine)) return null;
  const withChange = measure.hasBase && !profile.hasBase;
  const cells = (one) => {
    const place = profile.places[one.key] ?? "No line";
    return [
      amountCell(one.self, figures),
      amountCell(one.total, figures),
      withChange && changeCell(one.total, figures),
      element("td", { class: "place", title: place }, placeElement(place)),
    ];
  };
  return list({
    title: "Hot lines",
    numbers: ["Self", "Total", withChange && "Δ Total"],
    rows: hottestFirst(rows, figures),
    isSlight: (one) => row.isSlight(one.total),
    cells,
  });
}

/**
 * The line with the most self time comes first. The others follow by their totals, since the
 * time of a method that mostly calls others is in its calls.
 */
function hottestFirst(rows, figures) {
  const hottest = rows.reduce((best, one) => (one.self.weight > best.self.weight ? one : best));
  if (!hottest.self.weight) return heaviestFirst(rows, figures);
  const others = rows.filter((one) => one !== hottest);
  return [hottest, ...heaviestFirst(others, figures)];
}

function callers(sums, row) {
  const { method, parent, original } = sums.measure.tree;
  const hasHidden = row.nodes.some((node) => sums.measure.profile.parent[original[node]] !== NONE);
  const rows = sums.measure.sumBy(row.nodes, (node) => method[parent[node]] ?? NONE);
  return methodList(sums, row, "Callers", rows, hasHidden ? hidden() : "No caller was recorded.");
}

function callees(sums, row) {
  const { method, end } = sums.measure.tree;
  const nodes = [];
  for (const node of row.nodes) {
    for (let callee = node + 1; callee < end[node]; callee = end[callee]) nodes.push(callee);
  }
  const rows = sums.measure.sumBy(Int32Array.from(nodes).sort(), (node) => method[node]);
  const hasHidden =
    !rows.length && divideSelf(sums.measure, row.key).some((one) => one.method !== NONE);
  return methodList(
    sums,
    row,
    "Callees",
    rows,
    hasHidden ? hidden() : "It called nothing that was sampled.",
  );
}

function hidden() {
  return [
    "They are all hidden or folded. ",
    link("Show them", () => go({ frames: "all", fold: "" })),
  ];
}

function methodList(sums, row, title, rows, otherwise) {
  const { measure, figures } = sums;
  const cells = (one, place) => [
    amountCell(one.total, figures),
    measure.hasBase && changeCell(one.total, figures),
    // With the place as its key, Enter after Enter walks up the callers.
    methodCell(sums, one.key, { key: `${title}-${place}` }),
  ];
  const numbers = ["Total", measure.hasBase && "Δ Total"];
  return list({
    title,
    numbers,
    rows: heaviestFirst(rows, figures),
    cells,
    otherwise,
    isSlight: (one) => row.isSlight(one.total),
  });
}

function heaviestFirst(rows, figures) {
  const size = (amount) => sizeOf(amount, figures);
  return rows.sort((a, b) => size(b.total) - size(a.total) || size(b.self) - size(a.self));
}

/** What weighed much in the base ranks high too. */
function sizeOf(amount, figures) {
  return Math.max(figures.share(amount), figures.baseShare(amount));
}
