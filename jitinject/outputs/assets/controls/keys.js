// The keys that work anywhere on the page. The help in page.html lists them.

import { invert, searchFor, showAll, zoomOut } from "actions";
import { go, view } from "address";
import { byId } from "elements";

/** `scene` is a function that gives what is shown. */
export function listenToKeys({ graph, table, timeline, scene }) {
  const box = byId("search");
  const goToMatch = (step) => {
    graph.stepToMatch(step);
    graph.focus();
  };
  const enterSearch = () => {
    box.focus();
    box.select();
    box.scrollIntoView({ block: "nearest" });
  };
  const giveUpSearch = () => {
    searchFor("");
    graph.focus();
  };
  const anywhere = new Map([
    ["/", enterSearch],
    ["n", () => goToMatch(1)],
    ["N", () => goToMatch(-1)],
    ["g", () => graph.focus()],
    ["r", () => timeline.focus()],
    ["s", () => go({ frames: scene().folding.sourceOnly ? "all" : "source" })],
    ["t", () => table.focus()],
    ["m", () => byId("method").querySelector("h2")?.focus()],
    ["i", () => invert(view.view !== "inverted")],
    ["Backspace", () => zoomOut(scene())],
    [
      "Escape",
      () => (view.zoom || view.skip ? showAll() : go({ time: "", against: "", drag: "" })),
    ],
  ]);
  const inSearch = new Map([
    ["Enter", () => graph.focus()],
    ["Escape", giveUpSearch],
  ]);

  addEventListener("keydown", (event) => {
    const { target, key } = event;
    const isTaken =
      event.defaultPrevented ||
      event.isComposing ||
      target.matches("[type=text], select") ||
      document.querySelector(":popover-open");
    const action = (target === box ? inSearch : anywhere).get(key);
    if (!action || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}
