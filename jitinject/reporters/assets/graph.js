// The flame graph. Only boxes of a few pixels are laid out, and only rows in sight become elements.

import { byId, element } from "elements";
import { counted, percent } from "figures";
import { shortName } from "names";
import { explainBox, explainRest, hideTooltip, moveTooltip } from "tooltip";

// In pixels.
const ROW = 20;
const NARROWEST = 3;
const NARROWEST_LABEL = 28;
const LETTER = 6.6;

const CALLERS_IN_SIGHT = 2;
const SPARE_ROWS = 8;
const ARROWS = { grew: "▲ ", shrank: "▼ ", same: "" };

export class Graph {
  #pane = byId("graph");
  #sheet = element("div", { class: "sheet" });
  /** For each depth, its cells from left to right: { box, left, width, rest, element }. */
  #rows = [];
  #drawn = new Set();
  #cellOf = new WeakMap();
  #width = 0;
  #scene;

  constructor(zoomTo) {
    const cellAt = (event) => this.#cellOf.get(event.target);
    const on = (name, listener) => this.#pane.addEventListener(name, listener);
    this.#pane.append(this.#sheet);
    on("click", (event) => cellAt(event) && zoomTo(cellAt(event).box, cellAt(event).rest?.skip));
    on("scroll", () => this.#drawRowsInSight());
    on("keydown", (event) => this.#move(cellAt(event), event));
    on("pointerover", (event) => this.#explain(cellAt(event), event.clientX, event.clientY));
    on("pointermove", (event) => this.#follow(cellAt(event), event));
    on("pointerleave", hideTooltip);
    on("focusin", (event) => this.#explainFocus(cellAt(event)));
    on("focusout", hideTooltip);
    new ResizeObserver(() => {
      if (this.#scene && this.#sheet.clientWidth !== this.#width) this.show(this.#scene);
      this.#drawRowsInSight();
    }).observe(this.#pane);
  }

  /**
   * `skip` leaves out so many of the zoomed box's widest children. `found` says which methods a
   * search has found, if there is one, and `method` is the chosen one.
   */
  show(scene) {
    const { zoomed, skip, byBase } = scene;
    const hadFocus = this.#sheet.contains(document.activeElement);
    const moved = zoomed !== this.#scene?.zoomed;
    this.#scene = scene;
    this.#width = this.#sheet.clientWidth;
    this.#rows = layOut(zoomed, skip, this.#width, byBase ? "baseWeight" : "weight");
    this.#drawn.clear();
    this.#sheet.replaceChildren();
    const top = Math.max(zoomed.depth - CALLERS_IN_SIGHT, 0) * ROW;
    this.#sheet.style.height = `${this.#rows.length * ROW}px`;
    if (moved) this.#pane.scrollTop = top;
    this.#drawRow(zoomed.depth);
    this.#drawRowsInSight();
    if (hadFocus) this.focus();
    else hideTooltip();
  }

  focus() {
    this.#rows[this.#scene.zoomed.depth][0].element.focus();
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
      cell.element = cell.rest ? this.#rest(cell) : this.#frame(cell);
      cell.element.style.cssText = `left:${cell.left}px;width:${cell.width}px`;
      this.#cellOf.set(cell.element, cell);
      row.append(cell.element);
    }
    this.#sheet.append(row);
  }

  #rest({ rest }) {
    const { found } = this.#scene;
    const holdsMatch = found && rest.boxes.some((box) => found[box.method]);
    return element("button", {
      type: "button",
      class: holdsMatch ? "narrow found" : "narrow",
      tabindex: -1,
      "aria-label": counted(rest.boxes.length, "narrow frame"),
    });
  }

  #frame({ box, width }) {
    const { zoomed, skip, figures, found, method, byBase } = this.#scene;
    const { profile } = box.tree.measure;
    const name = box.parent ? profile.methods[box.method].name : "All";
    const share = percent(byBase ? figures.baseShare(box.amount) : figures.share(box.amount));
    const classes = [
      "frame",
      colourOf(box, figures),
      (box.depth < zoomed.depth || (box === zoomed && skip > 0)) && "outside",
      found && (found[box.method] ? "found" : "not-found"),
      box.parent && box.method === method && "chosen",
    ];
    const arrow = profile.hasBase ? ARROWS[figures.trend(box.amount)] : "";
    const label = [`${name}  ${share}`, `${shortName(name)}  ${share}`]
      .map((text) => arrow + text)
      .find((text) => text.length * LETTER < width);
    return element(
      "button",
      {
        type: "button",
        class: classes.filter(Boolean).join(" "),
        tabindex: box === zoomed ? 0 : -1,
        "aria-label": `${name}, ${share}`,
      },
      width >= NARROWEST_LABEL && (label ?? arrow + shortName(name)),
    );
  }

  #move(cell, event) {
    if (!cell || event.altKey || event.metaKey) return;
    const depth = depthOf(cell);
    const row = this.#rows[depth];
    const targets = {
      ArrowLeft: row[row.indexOf(cell) - 1],
      ArrowRight: row[row.indexOf(cell) + 1],
      ArrowUp: this.#rows[depth - 1]?.find((one) => isAbove(one, cell)),
      ArrowDown: this.#rows[depth + 1]?.find((one) => isAbove(cell, one)),
    };
    if (!Object.hasOwn(targets, event.key)) return;
    event.preventDefault();
    const target = targets[event.key];
    if (!target) return;
    this.#drawRow(depthOf(target));
    target.element.scrollIntoView({ block: "nearest" });
    target.element.focus();
  }

  #explain(cell, x, y) {
    if (!cell) return hideTooltip();
    if (cell.rest) explainRest(cell.rest.boxes, this.#scene.figures);
    else explainBox(cell.box, this.#scene.figures);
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

/** The widest children come first. The rest, too narrow to draw, share a cell of their parent's. */
function layOut(zoomed, skip, fullWidth, measured) {
  const rows = [];
  for (let box = zoomed; box; box = box.parent) {
    rows[box.depth] = [{ box, left: 0, width: fullWidth }];
  }
  const weightOf = (boxes) => boxes.reduce((sum, box) => sum + box.amount[measured], 0);
  const childrenOf = (box) =>
    box.children
      .filter((child) => child.amount[measured])
      .sort((a, b) => b.amount[measured] - a.amount[measured]);
  const scale = fullWidth / (weightOf(skip ? childrenOf(zoomed).slice(skip) : [zoomed]) || 1);

  for (let depth = zoomed.depth; rows[depth]; depth++) {
    const row = [];
    for (const cell of rows[depth].filter((one) => !one.rest)) {
      const children = childrenOf(cell.box);
      let { left } = cell;
      let at = cell.box === zoomed ? skip : 0;
      // So that a zoom into the rest always gets further, its first few are drawn in any case.
      const drawnAnyway = cell.box === zoomed && skip ? skip + fullWidth / NARROWEST : 0;
      for (; at < children.length; at++) {
        const width = children[at].amount[measured] * scale;
        if (width < NARROWEST && at >= drawnAnyway) break;
        row.push({ box: children[at], left, width });
        left += width;
      }
      const rest = { boxes: children.slice(at), skip: at };
      const width = weightOf(rest.boxes) * scale;
      if (width >= 1) row.push({ box: cell.box, left, width, rest });
    }
    if (row.length) rows.push(row);
  }
  return rows;
}

function depthOf({ box, rest }) {
  return rest ? box.depth + 1 : box.depth;
}

function isAbove(upper, lower) {
  return !upper.rest && upper.box === (lower.rest ? lower.box : lower.box.parent);
}

function colourOf(box, figures) {
  const { hasBase, codes, frameCode } = box.tree.measure.profile;
  if (!box.parent) return "all";
  if (hasBase) {
    const trend = figures.trend(box.amount);
    return trend === "same" ? trend : `${trend}-${Math.ceil(3 * figures.strength(box.amount))}`;
  }
  box.code ??= codes[box.samplesBy((frame) => frameCode[frame])[0][0]];
  return box.code;
}
