// Every action changes the view in the address, and `show` then draws what the address says.

import { pathOf, pathText, readView, writeView } from "address";
import { Box } from "boxes";
import { choose } from "choices";
import { byId } from "elements";
import { counted, Figures, percent } from "figures";
import { Graph } from "graph";
import { showHeading } from "heading";
import { Measure } from "measure";
import { showMethod } from "method";
import { codesOfMethods } from "names";
import { readProfile } from "profile";
import { search } from "search";
import { columnsOf, orderOf, sorted, Table } from "table";

const BESIDE_THE_GRAPH = ["search", "sort", "method", "theme", "compare"];

const profile = await readProfile(byId("profile").textContent);
profile.methodCode = codesOfMethods(profile);

/** Keeps the last result of `compute`, for as long as the arguments stay the same. */
function remembered(compute) {
  let last;
  return (...given) => {
    if (!last || given.some((value, at) => value !== last.given[at])) {
      last = { given, result: compute(...given) };
    }
    return last.result;
  };
}

const measureOf = remembered((process, thread, event) => {
  const chosen = choose(profile, { process, thread, event });
  return new Measure(profile, chosen.event, chosen.threads);
});
const figuresOf = remembered((measure, asRecorded) => new Figures(measure, asRecorded));
const rootOf = remembered(Box.root);
const searchOf = remembered(search);
const methodsOf = remembered((measure) => measure.sumBy((node) => profile.method[node]));
const listOf = remembered((measure, figures, found, sort) => {
  const columns = columnsOf(profile, figures);
  const order = orderOf(columns, sort);
  const rows = methodsOf(measure).filter((row) => !found || found[row.key]);
  return { columns, order, rows: sorted(rows, order) };
});
const showChosen = remembered(showMethod);

const graph = new Graph(zoomTo);
const table = new Table(chooseMethod, (sort) => go({ sort }));
let zoomed;

function show() {
  const view = readView();
  const measure = measureOf(view.process, view.thread, view.event);
  const figures = figuresOf(measure, profile.hasBase && view.compare === "amounts");
  const matches = searchOf(measure, view.search);
  const found = matches?.found;
  const list = listOf(measure, figures, found, view.sort);
  const method = view.method ? Number(view.method) : undefined;
  const chosen = methodsOf(measure).find((row) => row.key === method) ?? list.rows[0];
  zoomed = rootOf(measure, view.view === "inverted").follow(pathOf(view.zoom));

  showControls(view);
  byId("matched").textContent = matches ? matchText(matches.total, list.rows, figures) : "";
  const byBase = profile.hasBase && view.widths === "base";
  graph.show({ zoomed, skip: skipOf(view), figures, found, method, byBase });
  table.show({ profile, ...list, method: chosen?.key });
  showChosen(measure, figures, chosen, chooseMethod);
}

function skipOf(view) {
  const skip = Number.parseInt(view.skip, 10);
  return skip > 0 && skip < zoomed.children.length ? skip : 0;
}

function showControls(view) {
  document.documentElement.dataset.theme = view.theme;
  if (byId("search").value !== view.search) byId("search").value = view.search;
  byId("compare").value = view.compare === "amounts" ? view.compare : "";
  for (const radio of document.querySelectorAll("[type=radio]")) {
    radio.checked = !radio.value || radio.value === view[radio.name]; // the last one stays checked
  }
  const showsAll = !zoomed.parent && !skipOf(view);
  byId("zoom-out").disabled = showsAll;
  byId("reset").disabled = showsAll;
}

function matchText(total, rows, figures) {
  if (!rows.length) return "No match";
  const base = profile.hasBase ? `, ${percent(figures.baseShare(total))} in the base` : "";
  return `${percent(figures.share(total))} in ${counted(rows.length, "method")}${base}`;
}

function go(changes, replace = false) {
  // What is skipped belongs to one zoom and one order of children.
  const keepsGraph = Object.keys(changes).every((name) => BESIDE_THE_GRAPH.includes(name));
  writeView({ ...readView(), ...(keepsGraph ? {} : { skip: "" }), ...changes }, replace);
  show();
}

function zoomTo(box, skip) {
  const method = box.parent ? String(box.method) : "";
  go({ zoom: pathText(box.path), skip: skip ? String(skip) : "", method });
}

function zoomOut() {
  zoomTo(skipOf(readView()) ? zoomed : (zoomed.parent ?? zoomed));
}

function showAll() {
  go({ zoom: "" });
}

function chooseMethod(method) {
  go({ method: String(method) });
  const { top } = byId("method").getBoundingClientRect();
  if (top > innerHeight || top < 0) byId("method").scrollIntoView();
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  go({ theme: (readView().theme || system) === "dark" ? "light" : "dark" }, true);
}

const KEYS = new Map([
  ["/", () => byId("search").select()],
  ["g", () => graph.focus()],
  ["t", () => table.focus()],
  ["i", () => go({ view: readView().view === "inverted" ? "" : "inverted", zoom: "" })],
  ["Backspace", zoomOut],
  ["Escape", showAll],
]);

function onKey(event) {
  const isTaken =
    event.target.matches("[type=search], select") || byId("help").matches(":popover-open");
  if (isTaken || event.ctrlKey || event.metaKey || event.altKey || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
}

function onChange({ target: { id, name, value } }) {
  if (id === "process") go({ process: value, thread: "" });
  else if (name === "view") go({ view: value, zoom: "" });
  else if (id !== "search") go({ [name || id]: value });
}

// A search is one step for the back button, not one for each letter.
byId("search").addEventListener("input", ({ target }) =>
  go({ search: target.value }, Boolean(readView().search && target.value)),
);
byId("zoom-out").addEventListener("click", zoomOut);
byId("reset").addEventListener("click", showAll);
byId("theme").addEventListener("click", switchTheme);
addEventListener("change", onChange);
addEventListener("keydown", onKey);
addEventListener("popstate", show);

for (const part of document.querySelectorAll(profile.hasBase ? ".without-base" : ".with-base")) {
  part.hidden = true;
}
showHeading(profile);
byId("waiting").remove();
byId("page").hidden = false;
show();
