// What the JIT did with the chosen method: when it compiled it, and in which tiers it then ran.

import { amountCell } from "cells";
import { element } from "elements";
import { counted } from "figures";
import { list } from "lists";
import { NONE } from "profile";

const TIER_NAMES = {
  interpreted: "Interpreted",
  baseline: "Baseline code",
  optimized: "Optimized code",
  unknown: "Compiled code",
};
const NO_TIMES = "To see when it was compiled, draw the raw recording with its dumps.";
const TIMES_LISTED = 4;

/** Nothing, if neither a tier nor a compilation is known. The base is left out. */
export function tiers({ measure, figures }, row) {
  const { profile, tree, baseStart } = measure;
  const { compilations } = profile.methods[row.key];
  const sums = measure.sumBy(row.nodes, (node) =>
    node < baseStart ? profile.frameTier[tree.frame[node]] : NONE,
  );
  const rows = Object.keys(TIER_NAMES)
    .map((tier) => ({
      tier,
      sum: sums.find(({ key }) => profile.tiers[key] === tier),
      compiled: compilations.find((one) => one.tier === tier),
    }))
    .filter(({ sum, compiled }) => sum || compiled);
  if (!compilations.length && rows.every(({ tier }) => tier === "unknown")) return null;
  const cells = ({ tier, sum, compiled }) => [
    sum ? [amountCell(sum.self, figures), amountCell(sum.total, figures)] : [blank(), blank()],
    element(
      "td",
      { class: "place wrapping" },
      TIER_NAMES[tier],
      compiled && element("span", { class: "suffix" }, timesText(compiled)),
    ),
  ];
  const lacksTimes =
    !profile.compilations.length && rows.some(({ tier }) => tier !== "interpreted");
  return [
    list({ title: "Tiers", numbers: ["Self", "Total"], rows, cells }),
    lacksTimes && element("p", { class: "hint" }, NO_TIMES),
  ];
}

function timesText({ count, times }) {
  const texts = times.filter((seconds) => seconds >= 0).map((seconds) => `${seconds.toFixed(2)} s`);
  const early = times.length - texts.length;
  if (count > TIMES_LISTED && texts.length) {
    const from = early ? "before the first sample" : texts[0];
    return `, compiled ${counted(count, "time")}, from ${from} to ${texts.at(-1)}`;
  }
  const often = count - texts.length > 1 ? `${counted(count - texts.length, "time")} ` : "";
  const parts = [
    early && `${often}before the first sample`,
    texts.length && `at ${texts.join(", ")}`,
  ];
  return `, compiled ${parts.filter(Boolean).join(" and ")}`;
}

function blank() {
  return element("td", { class: "number" });
}
