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
    value: (row) => measure.profile.methods[row.key].name.toLowerCase(),
    cell: (row) => methodCell(sums, row.key, { key: row.key, tag: tagOf(row) }),
  };
  return [...numberColumns(figures, measure.hasBase), name];
}

export function lineColumns(sums) {
  const { profile, hasBase } = sums.measure;
  const label = (row) => lineElement(profile.places[row.key], profile.methods[row.method].name);
  const name = {
    key: "name",
    title: "Line",
    value: (row) => profile.places[row.key].replace(/\d+$/, (line) => line.padStart(10, "0")),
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

/** `sort` is a column's key, with a minus to reverse it. Against a base, changes come first. */
export function orderOf(columns, sort) {
  const named = (key) => columns.find((column) => column.key === key);
  const column = named(sort.replace(/^-/, "")) ?? named("self-change") ?? named("self");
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
