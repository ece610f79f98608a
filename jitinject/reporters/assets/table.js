// The table of methods.

import { amountCell, changeCell, methodCell } from "cells";
import { byId, element, refill } from "elements";
import { counted } from "figures";

const FIRST_ROWS = 25;
const MORE_ROWS = 200;

export class Table {
  #table = byId("methods");
  #limit = FIRST_ROWS;
  #scene;

  constructor(choose, sortBy) {
    this.choose = choose;
    this.sortBy = sortBy;
    byId("more").addEventListener("click", () => {
      this.#limit += MORE_ROWS;
      this.show(this.#scene);
    });
    this.#table.tBodies[0].addEventListener("keydown", (event) => {
      const row = event.target.closest("tr");
      const next = { ArrowUp: row.previousSibling, ArrowDown: row.nextSibling }[event.key];
      if (!next) return;
      event.preventDefault();
      next.querySelector("button").focus();
    });
  }

  /** `rows` are sorted. */
  show(scene) {
    this.#scene = scene;
    const { profile, rows, columns, order, method } = scene;
    const listed = rows.slice(0, this.#limit);
    const headings = columns.map((column) => this.#heading(column, order));
    refill(this.#table.tHead, element("tr", {}, headings));
    refill(
      this.#table.tBodies[0],
      listed.map((row) =>
        element(
          "tr",
          { "aria-current": row.key === method && "true" },
          columns.map(({ cell }) => cell?.(row)),
          methodCell(profile, row.key, this.choose, profile.hasBase && fateOf(row.total)),
        ),
      ),
    );
    const all = counted(rows.length, "method");
    byId("listed").textContent = listed.length < rows.length ? `${listed.length} of ${all}` : all;
    byId("more").hidden = listed.length === rows.length;
  }

  focus() {
    this.#table.tBodies[0].querySelector("button")?.focus();
  }

  #heading({ key, title, cell }, order) {
    const isSorted = order.column.key === key;
    const descending = Boolean(cell) !== order.reversed;
    const sort = isSorted && !order.reversed ? `-${key}` : key;
    return element(
      "th",
      {
        scope: "col",
        class: cell ? "number" : "method",
        "aria-sort": isSorted && (descending ? "descending" : "ascending"),
      },
      element("button", { type: "button", "data-key": key, click: () => this.sortBy(sort) }, title),
    );
  }
}

/** A column's `value` is what it sorts by, lowest first. Changes go by their size. */
export function columnsOf(profile, figures) {
  const pair = (part, title) => [
    {
      key: part,
      title,
      value: (row) => -row[part].weight,
      cell: (row) => amountCell(row[part], figures),
    },
    profile.hasBase && {
      key: `${part}-change`,
      title: `Δ ${title}`,
      value: (row) => -Math.abs(figures.change(row[part])),
      cell: (row) => changeCell(row[part], figures),
    },
  ];
  const name = (row) => profile.methods[row.key].name.toLowerCase();
  const method = { key: "name", title: "Method", value: name };
  return [...pair("self", "Self"), ...pair("total", "Total"), method].filter(Boolean);
}

/** `sort` is a column's key, with a minus to reverse it. Against a base, changes come first. */
export function orderOf(columns, sort) {
  const named = (key) => columns.find((column) => column.key === key);
  const column = named(sort.replace(/^-/, "")) ?? named("self-change") ?? named("self");
  return { column, reversed: sort.startsWith("-") };
}

export function sorted(rows, { column, reversed }) {
  const ranked = rows.map((row) => ({ row, value: column.value(row) }));
  const sign = reversed ? -1 : 1;
  ranked.sort(
    (a, b) =>
      sign * ((a.value > b.value) - (a.value < b.value)) || b.row.total.weight - a.row.total.weight,
  );
  return ranked.map(({ row }) => row);
}

function fateOf({ samples, baseSamples }) {
  if (!samples) return "gone";
  return !baseSamples && "new";
}
