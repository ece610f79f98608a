// The text of the chosen method, with self and total beside each line.

import { amountCell } from "cells";
import { element, withCode } from "elements";
import { NONE } from "profile";

const NOT_ASKED_FOR = "To see its text here, draw the page with `--source`.";

export function hasText({ listings }) {
  return listings.some(({ lines }) => lines.length);
}

/** A table for each file, the heaviest first. An edit moves lines, so another recording is left out. */
export function source({ measure, figures }, row) {
  const { profile, tree, baseStart } = measure;
  const end = profile.hasBase ? baseStart : tree.size;
  const nodes = row.nodes.filter((node) => node < end && profile.frameLine[tree.frame[node]]);
  if (!profile.listings) return nodes.length > 0 && hint(withCode(NOT_ASKED_FOR));
  const parts = profile.methods[row.key].listings.map((listing) => {
    const sums = measure.sumBy(nodes, (node) =>
      profile.frameFile[tree.frame[node]] === listing.file
        ? profile.frameLine[tree.frame[node]]
        : NONE,
    );
    return { listing, sums, weight: sums.reduce((sum, { total }) => sum + total.weight, 0) };
  });
  return parts
    .filter(({ sums }) => sums.length)
    .sort((a, b) => b.weight - a.weight)
    .map(({ listing, sums }) => {
      const name = profile.files[listing.file].split("/").at(-1);
      return listing.objection
        ? hint(`${name} is not shown: ${listing.objection}.`)
        : textTable(name, listing, sums, figures);
    });
}

/** Scrolls each text to its hottest line, once it is in the page. */
export function revealHottest(panel) {
  for (const pane of panel.querySelectorAll(".source")) {
    pane.scrollTop = (pane.querySelector(".hottest")?.offsetTop ?? 0) - pane.clientHeight / 2;
  }
}

function textTable(name, { origin, lines }, sums, figures) {
  const sumOf = new Map(sums.map((sum) => [sum.key, sum]));
  const [hottest] = sums.toSorted(
    (a, b) => b.self.weight - a.self.weight || b.total.weight - a.total.weight,
  );
  const depths = lines.map(([, text]) => text.search(/\S/)).filter((depth) => depth >= 0);
  const margin = depths.reduce((least, depth) => Math.min(least, depth), Infinity);
  const blank = () => element("td", { class: "number" });
  const figure = (amount) => (amount?.weight ? amountCell(amount, figures) : blank());
  const rows = lines.map(([number, text], at) => {
    const sum = sumOf.get(number);
    const marks = [
      sum && "sampled",
      sum === hottest && "hottest",
      at && lines[at - 1][0] < number - 1 && "after-gap",
    ];
    return element(
      "tr",
      { class: marks.filter(Boolean).join(" ") },
      figure(sum?.self),
      figure(sum?.total),
      element("td", { class: "line" }, String(number)),
      element("td", { class: "text" }, text.slice(margin)),
    );
  });
  const heading = (text, attributes) => element("th", { scope: "col", ...attributes }, text);
  const head = [
    heading("Self", { class: "number" }),
    heading("Total", { class: "number" }),
    heading(name, { colspan: 2, title: origin }),
  ];
  return element(
    "div",
    { class: "source", tabindex: 0 },
    element(
      "table",
      { "aria-label": `Source in ${name}` },
      element("thead", {}, element("tr", {}, head)),
      element("tbody", {}, rows),
    ),
  );
}

function hint(text) {
  return element("p", { class: "hint" }, text);
}
