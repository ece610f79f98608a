// The flame graph. Only boxes of a few pixels are laid out, and only rows in sight become elements.

import { byId, element } from "elements";
import { cellElement } from "frames";
import { layOut, markedCells, neighbour } from "layout";
import { explainCell, hideTooltip, moveTooltip } from "tooltip";

/** In pixels, as in graph.css. */
const ROW = 20;
const CALLERS_IN_SIGHT = 2;
const SPARE_ROWS = 8;

export class Graph {
  #pane = byId("graph");
  #sheet = element("div", { class: "sheet" });
  /** For each depth, its cells from left to right. */
  #rows = [];
  #drawn = new Set();
  #cellOf = new WeakMap();
  #width = 0;
  #deepest = 0;
  #scene;
  /** The cells that were found, or else those of the chosen method; and the one last shown. */
  #matches = [];
  #match = 0;

  constructor(zoomTo) {
    const cellAt = (event) => this.#cellOf.get(event.target);
    const on = (name, listener) => this.#pane.addEventListener(name, listener);
    this.#pane.append(this.#sheet);
    on("click", (event) => {
      const cell = cellAt(event);
      // By the second click of a double click, another frame has come under the pointer.
      if (cell && event.detail < 2) zoomTo(cell.box, cell.rest?.skip);
    });
    on("scroll", () => this.#drawRowsInSight());
    on("keydown", (event) => this.#move(cellAt(event), event));
    on("pointerover", (event) => this.#explain(cellAt(event), event.clientX, event.clientY));
    on("pointermove", (event) => this.#follow(cellAt(event), event));
    on("pointerleave", hideTooltip);
    on("focusin", (event) => this.#explainFocus(cellAt(event)));
    on("focusout", hideTooltip);
    byId("previous-match").addEventListener("click", () => this.stepToMatch(-1));
    byId("next-match").addEventListener("click", () => this.stepToMatch(1));
    new ResizeObserver(() => {
      if (this.#scene && this.#sheet.clientWidth !== this.#width) this.show(this.#scene);
      this.#drawRowsInSight();
    }).observe(this.#pane);
  }

  /**
   * `found` and `chosen` are the marks of a search and of the chosen method, if there are any.
   * `scroll` is where to scroll to; without it, the graph shows what the change of scene is about.
   */
  show(scene, scroll) {
    const before = this.#scene;
    const hadFocus = this.#sheet.contains(document.activeElement);
    const sought = [scene.found, scene.chosen].filter(Boolean);
    this.#scene = scene;
    this.#width = this.#sheet.clientWidth;
    this.#rows = layOut({ ...scene, sought }, this.#width);
    this.#matches = sought.length ? markedCells(this.#rows, sought[0], scene.zoomed) : [];
    this.#match = 0;
    this.#clear();
    if (scroll === undefined) this.#scrollToChange(before);
    else this.#pane.scrollTop = scroll;
    this.#drawRow(scene.zoomed.depth);
    this.#drawRowsInSight();
    this.#countMatches();
    if (hadFocus) this.#zoomedCell.element.focus({ preventScroll: true });
    else hideTooltip();
  }

  /** Gives the focus to the current match, or else to the zoomed frame. */
  focus() {
    this.#focusOn(this.#matches[this.#match] ?? this.#zoomedCell);
  }

  /** Goes on by 1 or -1 among the matches. */
  stepToMatch(step) {
    const count = this.#matches.length;
    if (!count) return;
    this.#matches[this.#match].element?.classList.remove("current");
    this.#match = (this.#match + step + count) % count;
    this.#reveal(this.#matches[this.#match]);
    this.#countMatches();
  }

  get #zoomedCell() {
    return this.#rows[this.#scene.zoomed.depth][0];
  }

  #clear() {
    this.#drawn.clear();
    this.#sheet.replaceChildren();
    this.#sheet.style.height = `${this.#rows.length * ROW}px`;
    // A shallow graph needs little room. It never gives room back, or the page would jump.
    this.#deepest = Math.max(this.#deepest, this.#rows.length);
    this.#pane.style.setProperty("--deepest", `${this.#deepest * ROW}px`);
  }

  #scrollToChange(before) {
    const { zoomed, skip, found, chosen } = this.#scene;
    const isNew = (marks, earlier) => marks && marks.frames !== earlier?.frames;
    const hasZoomed = zoomed.path !== before?.zoomed.path || skip !== before.skip;
    const hasTurned = zoomed.isInverted !== before?.zoomed.isInverted;
    if (hasZoomed || hasTurned) {
      this.#pane.scrollTop = Math.max(zoomed.depth - CALLERS_IN_SIGHT, 0) * ROW;
    }
    if (found && (hasTurned || isNew(found, before.found))) {
      this.#reveal(this.#matches[0]);
    } else if (!(found && hasZoomed) && isNew(chosen, before?.chosen)) {
      const [cell] = markedCells(this.#rows, chosen, zoomed);
      this.#match = Math.max(this.#matches.indexOf(cell), 0);
      this.#reveal(cell);
    }
  }

  /** Scrolls the graph, but not the page, until the cell is in sight. */
  #reveal(cell) {
    if (!cell) return;
    const { scrollTop, clientHeight } = this.#pane;
    const top = cell.depth * ROW;
    if (top < scrollTop || top + ROW > scrollTop + clientHeight) {
      this.#pane.scrollTop = top - clientHeight / 2;
    }
    this.#drawRow(cell.depth);
  }

  #countMatches() {
    const { found, chosen } = this.#scene;
    const count = this.#matches.length;
    const isElsewhere = !count && (found ?? chosen)?.total.isEmpty === false;
    const current = this.#matches[this.#match];
    byId("matches").hidden = !isElsewhere && count < (found ? 1 : 2);
    byId("match").textContent = count ? `${this.#match + 1} of ${count}` : "Not in this view";
    byId("previous-match").disabled = !count;
    byId("next-match").disabled = !count;
    if (count < 2) return;
    this.#drawRow(current.depth);
    current.element.classList.add("current");
  }

  #drawRowsInSight() {
    const { scrollTop, clientHeight } = this.#pane;
    const first = Math.max(Math.floor(scrollTop / ROW) - SPARE_ROWS, 0);
    const end = Math.ceil((scrollTop + clientHeight) / ROW) + SPARE_ROWS;
    for (let depth = first; depth < end; depth++) this.#drawRow(depth);
  }

  #drawRow(depth) {
    if (this.#drawn.has(depth) || !this.#rows[depth]) return;
    this.#drawn.add(depth);
    const row = element("div", { class: "row", style: `top:${depth * ROW}px` });
    for (const cell of this.#rows[depth]) {
      cell.element = cellElement(cell, this.#scene);
      this.#cellOf.set(cell.element, cell);
      row.append(cell.element);
    }
    this.#sheet.append(row);
  }

  #move(cell, event) {
    if (!cell || event.altKey || event.metaKey || !event.key.startsWith("Arrow")) return;
    event.preventDefault();
    const target = neighbour(this.#rows, cell, event.key);
    if (target) this.#focusOn(target);
  }

  #focusOn(cell) {
    this.#drawRow(cell.depth);
    cell.element.scrollIntoView({ block: "nearest" });
    cell.element.focus();
  }

  #explain(cell, x, y) {
    if (!cell) return hideTooltip();
    explainCell(cell, this.#scene);
    moveTooltip(x, y);
  }

  #follow(cell, { clientX, clientY }) {
    if (cell && !byId("tooltip").hidden) moveTooltip(clientX, clientY);
  }

  #explainFocus(cell) {
    if (!cell?.element.matches(":focus-visible")) return;
    const { left, bottom } = cell.element.getBoundingClientRect();
    this.#explain(cell, left, bottom - ROW / 4);
  }
}
