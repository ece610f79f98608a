// The head of the panel: what the chosen method is, and what it weighs.

import { go, view } from "address";
import { element, link } from "elements";
import { counted, percent } from "figures";
import { foldFor, wordsOf } from "folding";
import { kindName, swatch } from "kinds";
import { titleElements } from "names";

const AMBIGUOUS =
  "Several functions could not be told apart between the runs, and are compared as this one.";

export function summary(sums, row) {
  const { measure, figures } = sums;
  const method = measure.profile.methods[row.key];
  const figure = (title, amount) => [
    `${title} `,
    element("b", {}, figures.text(amount)),
    !figures.hasWaits && ` (${counted(amount.samples, "sample")})`,
    measure.hasBase && `, ${figures.baseText(amount)} in the base`,
  ];
  return element(
    "header",
    {},
    titleElements("h2", method),
    facts([...kinds(measure, row), method.binary && `in ${method.binary}`, fold(measure, row)]),
    facts([figure("Self", row.self), figure("Total", row.total)]),
    facts(states(sums, row)),
    facts([method.isAmbiguous && AMBIGUOUS]),
  );
}

function facts(items) {
  const listed = items.filter(Boolean).map((item) => element("li", {}, item));
  return listed.length > 0 && element("ul", { class: "facts" }, listed);
}

/** The kinds of code in which the samples found the method, each with its part. */
function kinds(measure, row) {
  const { profile, tree } = measure;
  const side = row.total.weight ? "weight" : "baseWeight";
  const rows = measure
    .sumBy(row.nodes, (node) => profile.frameKind[tree.frame[node]])
    .filter((one) => one.total[side])
    .sort((a, b) => b.total[side] - a.total[side]);
  const whole = rows.reduce((sum, one) => sum + one.total[side], 0);
  return rows.map(({ key, total }) => [
    swatch(profile.kinds[key]),
    kindName(profile.kinds[key]),
    rows.length > 1 && ` ${percent(total[side] / whole)}`,
  ]);
}

/** How its total divides into running and waiting, if it waited. */
function states({ measure, figures }, row) {
  const waits = measure.waits
    .map((wait) => [wait.words, measure.sumBy(row.nodes, () => 0, wait)[0].total.weight])
    .filter(([, weight]) => weight);
  if (!waits.length) return [];
  const running = waits.reduce((rest, [, weight]) => rest - weight, row.total.weight);
  return [["running", running], ...waits]
    .filter(([, weight]) => weight > 0)
    .map(([state, weight]) => [element("b", {}, figures.weightText(weight)), ` ${state}`]);
}

/** An offer to fold the method's package or folder into its callers. */
function fold({ profile }, row) {
  const frame = profile.frameMethod.indexOf(row.key);
  const word = foldFor(profile.methods[row.key], profile.files[profile.frameFile[frame]]);
  const foldIt = () => go({ fold: [...wordsOf(view.fold), word].join(" "), method: "" });
  return word && profile.frameIsSource[frame] && link(`Fold ${word}`, foldIt);
}
