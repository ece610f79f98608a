// The panel of the chosen method: its figures, hot lines, callers and callees.

import { amountCell, changeCell, methodCell } from "cells";
import { byId, element, refill } from "elements";
import { counted, percent } from "figures";
import { KIND_NAMES, kindOf, swatch } from "kinds";
import { list } from "lists";
import { nameElement, placeElement } from "names";
import { NONE } from "profile";

/** `row` is the method's row in the table of methods. Without one, `absence` says why. */
export function showPanel(sums, row, absence) {
  const parts = row
    ? [summary(sums, row), lines(sums, row), callers(sums, row), callees(sums, row)]
    : element("p", { class: "hint" }, absence);
  refill(byId("method"), parts);
}

function summary({ measure, figures }, row) {
  const { name, binary } = measure.profile.methods[row.key];
  const figure = (title, amount) => [
    `${title} `,
    element("b", {}, figures.text(amount)),
    ` (${counted(amount.samples, "sample")})`,
    measure.hasBase && `, ${figures.baseText(amount)} in the base`,
  ];
  const facts = (items) =>
    element(
      "ul",
      { class: "facts" },
      items.filter(Boolean).map((item) => element("li", {}, item)),
    );
  return element(
    "header",
    {},
    element("h2", { tabindex: -1 }, nameElement(name)),
    facts([...kinds(measure, row), binary && `in ${binary}`]),
    facts([figure("Self", row.self), figure("Total", row.total)]),
  );
}

/** The kinds of code in which the samples found the method, each with its part. */
function kinds(measure, row) {
  const { profile, tree } = measure;
  const side = row.total.weight ? "weight" : "baseWeight";
  const frames = [];
  const rows = measure.sumBy((node) => {
    if (tree.method[node] !== row.key) return NONE;
    frames[profile.frameKind[tree.frame[node]]] = tree.frame[node];
    return profile.frameKind[tree.frame[node]];
  });
  const found = rows.filter((one) => one.total[side]).sort((a, b) => b.total[side] - a.total[side]);
  const whole = found.reduce((sum, one) => sum + one.total[side], 0);
  return found.map((one) => {
    const kind = kindOf(profile, frames[one.key]);
    return [
      swatch(kind),
      KIND_NAMES[kind],
      found.length > 1 && ` ${percent(one.total[side] / whole)}`,
    ];
  });
}

/** Lines of two recordings are not compared, since an edit moves them. */
function lines({ measure, figures }, row) {
  const { profile, tree, baseStart } = measure;
  const end = profile.hasBase ? baseStart : tree.size;
  const noLine = profile.places.length;
  const rows = measure.sumBy((node) => {
    if (tree.method[node] !== row.key || node >= end) return NONE;
    const place = profile.framePlace[tree.frame[node]];
    return place === NONE ? noLine : place;
  });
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
    rows: rows.some((one) => one.key !== noLine) ? hottestFirst(rows, figures) : [],
    cells,
    otherwise: row.total.weight ? "No lines are known for this code." : "It ran only in the base.",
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
  const { method, parent } = sums.measure.tree;
  const rows = sums.measure.sumBy((node) =>
    method[node] === row.key && parent[node] !== NONE ? method[parent[node]] : NONE,
  );
  return methodList(sums, "Callers", rows, "No caller was recorded.");
}

function callees(sums, row) {
  const { method, parent } = sums.measure.tree;
  const rows = sums.measure.sumBy((node) =>
    parent[node] !== NONE && method[parent[node]] === row.key ? method[node] : NONE,
  );
  return methodList(sums, "Callees", rows, "It called nothing that was sampled.");
}

function methodList(sums, title, rows, otherwise) {
  const { measure, figures } = sums;
  const cells = (one, place) => [
    amountCell(one.total, figures),
    measure.hasBase && changeCell(one.total, figures),
    // With the place as its key, Enter after Enter walks up the callers.
    methodCell(sums, one.key, { key: `${title}-${place}` }),
  ];
  const numbers = ["Total", measure.hasBase && "Δ Total"];
  return list({ title, numbers, rows: heaviestFirst(rows, figures), cells, otherwise });
}

/** What weighed much in the base ranks high too. */
function heaviestFirst(rows, figures) {
  const size = (amount) => Math.max(figures.share(amount), figures.baseShare(amount));
  return rows.sort((a, b) => size(b.total) - size(a.total) || size(b.self) - size(a.self));
}
