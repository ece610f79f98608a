// The chosen method: its hot lines, its callers and its callees.

import { amountCell, changeCell, methodCell } from "cells";
import { byId, element, refill } from "elements";
import { counted } from "figures";
import { CODE_NAMES, nameElement, placeOf, swatch } from "names";
import { NONE } from "profile";

const FIRST_ROWS = 6;

/** `row` is the method's row in the table of methods, if there is one. */
export function showMethod(measure, figures, row, choose) {
  if (!row) {
    refill(byId("method"), element("p", { class: "hint" }, "No method has samples here."));
    return;
  }
  const { profile } = measure;
  const { method, parent } = profile;
  const isIt = (node) => node !== NONE && method[node] === row.key;
  const callers = measure.sumBy((node) =>
    isIt(node) && parent[node] !== NONE ? method[parent[node]] : NONE,
  );
  const callees = measure.sumBy((node) => (isIt(parent[node]) ? method[node] : NONE));
  const amounts = (one) => [
    amountCell(one.total, figures),
    profile.hasBase && changeCell(one.total, figures),
  ];
  const methods = (rows) =>
    heaviestFirst(rows, figures).map((one) => () => [
      ...amounts(one),
      methodCell(profile, one.key, choose, false),
    ]);
  const lines = heaviestFirst(linesOf(measure, row.key), figures).map((one) => () => [
    amountCell(one.self, figures),
    ...amounts(one),
    element("td", { class: "place", title: one.place }, placeElement(one.place)),
  ]);
  const totals = profile.hasBase ? ["Total", "Δ Total"] : ["Total"];
  refill(
    byId("method"),
    summary(profile, figures, row),
    list("Hot lines", ["Self", ...totals], lines, "No lines are known for this code."),
    list("Callers", totals, methods(callers), "No caller was recorded."),
    list("Callees", totals, methods(callees), "It called nothing that was sampled."),
  );
}

function summary(profile, figures, { key, self, total }) {
  const { name, binary } = profile.methods[key];
  const code = profile.methodCode[key];
  const figure = (title, amount) =>
    `${title} ${figures.text(amount)} (${counted(amount.samples, "sample")})`;
  return element(
    "header",
    {},
    element("h2", {}, nameElement(name)),
    element(
      "ul",
      { class: "facts" },
      element("li", {}, swatch(code), CODE_NAMES[code], binary && ` in ${binary}`),
      element("li", {}, figure("Self", self)),
      element("li", {}, figure("Total", total)),
    ),
  );
}

/** A line is one row, inlined or not. */
function linesOf(measure, chosen) {
  const { profile } = measure;
  const places = new Map();
  const keyOfFrame = profile.frameMethod.map((method, frame) => {
    if (method !== chosen) return NONE;
    const place = placeOf(profile, frame);
    if (!places.has(place)) places.set(place, places.size);
    return places.get(place);
  });
  const texts = [...places.keys()];
  if (!texts.some(Boolean)) return [];
  const rows = measure.sumBy((node) => keyOfFrame[profile.nodeFrame[node]]);
  return rows.map((row) => ({ ...row, place: texts[row.key] || "No line" }));
}

function placeElement(place) {
  const cut = place.lastIndexOf("/") + 1;
  return element(
    "span",
    { class: "name" },
    element("span", { class: "prefix" }, place.slice(0, cut)),
    element("span", {}, place.slice(cut)),
  );
}

/** What weighed much in the base ranks high too. */
function heaviestFirst(rows, figures) {
  const size = (amount) => Math.max(figures.share(amount), figures.baseShare(amount));
  return rows.sort((a, b) => size(b.total) - size(a.total) || size(b.self) - size(a.self));
}

/** Each of `rows` is a function that makes its cells. */
function list(title, numbers, rows, otherwise) {
  if (!rows.length) return element("p", { class: "hint" }, element("b", {}, title), otherwise);
  const made = (some) => some.map((cells) => element("tr", {}, cells()));
  const body = element("tbody", {}, made(rows.slice(0, FIRST_ROWS)));
  const showRest = (event) => {
    body.append(...made(rows.slice(FIRST_ROWS)));
    body.rows[FIRST_ROWS].querySelector("button")?.focus();
    event.target.remove();
  };
  const headings = [
    ...numbers.map((text) => element("th", { scope: "col", class: "number" }, text)),
    element("th", { scope: "col" }, title),
  ];
  const rest = { type: "button", class: "quiet rest", click: showRest };
  return [
    element(
      "table",
      { "aria-label": title },
      element("thead", {}, element("tr", {}, headings)),
      body,
    ),
    rows.length > FIRST_ROWS && element("button", rest, `Show ${rows.length - FIRST_ROWS} more`),
  ];
}
