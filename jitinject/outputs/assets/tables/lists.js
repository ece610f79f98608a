// A short table in the panel, which shows its first rows and offers the others.

import { element, link } from "elements";

const FIRST_ROWS = 4;

/**
 * `numbers` are the headings of the columns before the one with the `title`. `cells` makes those of
 * a row. `otherwise` is what to say if there are no rows. From the first row on that `isSlight`,
 * all are only offered.
 */
export function list({ title, numbers, rows, cells, otherwise, isSlight, firstRows = FIRST_ROWS }) {
  if (!rows.length) return element("p", { class: "hint" }, element("b", {}, title), otherwise);
  const made = (from, to) =>
    rows.slice(from, to).map((row, at) => element("tr", {}, cells(row, from + at)));
  // A button for one more row would take as much room as the row.
  const slight = rows.findIndex((row, at) => at > 0 && isSlight?.(row));
  const wanted = slight > 0 ? Math.min(slight, firstRows) : firstRows;
  const shown = rows.length > wanted + 1 ? wanted : rows.length;
  const body = element("tbody", { tabindex: -1 }, made(0, shown));
  const showOthers = (event) => {
    body.append(...made(shown, rows.length));
    (body.rows[shown].querySelector("button") ?? body).focus({ preventScroll: true });
    event.target.remove();
  };
  const headings = [
    numbers.map((text) => text && element("th", { scope: "col", class: "number" }, text)),
    element("th", { scope: "col" }, title),
  ];
  const head = element("thead", {}, element("tr", {}, headings));
  return [
    element("table", { "aria-label": title }, head, body),
    shown < rows.length && link(`Show ${rows.length - shown} more`, showOthers),
  ];
}
