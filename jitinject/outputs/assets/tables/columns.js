// The columns of the two tables, the one of methods and the one of lines, and their order.

import { amountCell, changeCell, methodCell } from "cells";
import { lineElement } from "names";

// A column has a `key` for the address, a `title`, a function that makes a row's `cell`, and one
// for the `value` that it sorts by, lowest first.

export function methodColumns(sums) {
  const { measure, figures } = sums;
  const tagOf = (row) =>
    (measure.hasBase && figures.fate(row)) ||
    (measure.profile.methods[row.key].isAmbiguous && "several");
  const name = {
    key: "name",
    title: "Method",
    value: (row) => measure.profile.methods[row.key].short.toLowerCase(),
    cell: (row) => methodCell(sums, row.key, { key: row.key, tag: tagOf(row) }),
  };
  return [...numberColumns(figures, measure.hasBase), name];
}

export function lineColumns(sums) {
  const { profile, hasBase } = sums.measure;
  const label = (row) => lineElement(profile.places[row.key], profile.methods[row.method]);
  const name = {
    key: "name",
    title: "Line",
    value: (row) =>
      profile.places[row.key]
        .split("/")
        .at(-1)
        .toLowerCase()
        .replace(/\d+$/, (line) => line.padStart(10, "0")),
    cell: (row) => methodCell(sums, row.method, { key: row.key, label: label(row) }),
  };
  return [...numberColumns(sums.figures, hasBase && !profile.hasBase), name];
}

/** Changes go by their size, but those beyond chance come before all others. */
function numberColumns(figures, withChanges) {
  const pair = (part, title) => [
    {
      key: part,
      title,
      value: (row) => -row[part].weight,
      cell: (row) => amountCell(row[part], figures),
    },
    withChanges && {
      key: `${part}-change`,
      title: `Δ ${title}`,
      value: (row) => {
        const size = Math.abs(figures.change(row[part]));
        return figures.trend(row[part]) === "same" ? 1 / (1 + size) : -size;
      },
      cell: (row) => changeCell(row[part], figures),
    },
  ];
  return [...pair("self", "Self"), ...pair("total", "Total")].filter(Boolean);
}

/**
 * The first order of a comparison's methods, which is that of no column. A caller that is the cause
 * goes before the helper in which the change shows, and the callers above follow both.
 */
export function byChange({ measure, figures }) {
  const value = (row) => {
    const [self, total] = [row.self, row.total].map((one) => Math.abs(figures.change(one)));
    if (figures.trend(row.self) !== "same") return -self;
    if (figures.isCause(row)) return -2 * total;
    return figures.trend(row.total) === "same" ? 1 + 1 / (1 + self) : 1 / (1 + total);
  };
  return measure.hasBase && { key: "change", value };
}

/** `sort` is a column's key, with a minus to reverse it. Against a base, changes come first. */
export function orderOf(columns, sort, usual) {
  const named = (key) => columns.find((column) => column.key === key);
  const column = named(sort.replace(/^-/, "")) || usual || named("self-change") || named("self");
  return { column, isReversed: sort.startsWith("-") };
}

export function sorted(rows, { column, isReversed }) {
  const ranked = rows.map((row) => ({ row, value: column.value(row) }));
  const sign = isReversed ? -1 : 1;
  ranked.sort(
    (a, b) =>
      sign * ((a.value > b.value) - (a.value < b.value)) || b.row.total.weight - a.row.total.weight,
  );
  return ranked.map(({ row }) => row);
}
