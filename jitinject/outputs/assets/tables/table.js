// The table of methods, or of lines.

import { go } from "address";
import { byId, element, refill } from "elements";
import { counted } from "figures";

const FIRST_ROWS = 40;
const MORE_ROWS = 200;

export class Table {
  #table = byId("table");
  #limit = FIRST_ROWS;
  #list;
  #method;

  constructor() {
    byId("more").addEventListener("click", () => {
      const firstNew = this.#limit;
      this.#limit += MORE_ROWS;
      this.show(this.#list, this.#method);
      this.#button(firstNew).focus();
    });
    this.#table.tBodies[0].addEventListener("keydown", (event) => {
      const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      const next = step && this.#button(event.target.closest("tr").sectionRowIndex + step);
      if (!next) return;
      event.preventDefault();
      next.focus();
    });
  }

  /** `list` has sorted `rows`, their `columns` and `order`, and a `noun`. `method` is chosen. */
  show(list, method) {
    const { rows, columns, order, noun } = list;
    const listed = rows.slice(0, this.#limit);
    if (list !== this.#list) byId("rows").scrollTop = 0;
    this.#list = list;
    this.#method = method;
    const headings = columns.map((column) => heading(column, order));
    refill(this.#table.tHead, element("tr", {}, headings));
    refill(
      this.#table.tBodies[0],
      listed.map((row) => {
        const cells = columns.map((column) => column.cell(row));
        return element("tr", { "aria-current": row.method === method && "true" }, cells);
      }),
    );
    this.#makeTabStop(listed.findIndex((row) => row.method === method));
    const byChange = order.column.key === "change" ? ", those that changed first" : "";
    byId("listed").textContent = counted(rows.length, noun) + byChange;
    byId("no-rows").hidden = rows.length > 0;
    byId("no-rows").textContent = `There are no ${noun}s in this view.`;
    byId("more").hidden = listed.length === rows.length;
  }

  focus() {
    this.#button(0)?.focus();
  }

  /** The arrow keys move among the rows, so that Tab leads on to the panel. */
  #makeTabStop(row) {
    for (const button of this.#table.tBodies[0].querySelectorAll("button")) button.tabIndex = -1;
    this.#button(Math.max(row, 0))?.removeAttribute("tabindex");
  }

  #button(row) {
    return this.#table.tBodies[0].rows[row]?.querySelector("button");
  }
}

function heading({ key, title }, order) {
  const isSorted = order.column.key === key;
  const isNumber = key !== "name";
  const sort = isSorted && !order.isReversed ? `-${key}` : key;
  const attributes = {
    scope: "col",
    class: isNumber ? "number" : "method",
    "aria-sort": isSorted && (isNumber !== order.isReversed ? "descending" : "ascending"),
  };
  const button = { type: "button", "data-key": key, click: () => go({ sort }) };
  return element("th", attributes, element("button", button, title));
}
