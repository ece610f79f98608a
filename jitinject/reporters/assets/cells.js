// The cells that the table of methods and the lists of a chosen method share.

import { element } from "elements";
import { counted } from "figures";
import { nameElement, swatch } from "names";

const SMALLEST_BAR = 0.04;

/** A figure, on a bar that shows its share. */
export function amountCell(amount, figures) {
  const attributes = {
    class: amount.samples ? "number share" : "number share none",
    style: figures.share(amount) >= SMALLEST_BAR && `--share:${100 * figures.share(amount)}%`,
    title: `${counted(amount.samples, "sample")} · ${figures.weightText(amount.weight)}`,
  };
  return element("td", attributes, figures.text(amount));
}

export function changeCell(amount, figures) {
  const attributes = { class: `number change-${figures.trend(amount)}` };
  return element("td", attributes, amount.isEmpty ? "" : figures.changeText(amount));
}

/** A button that chooses the method. `tag` is a word to stand beside it, or false. */
export function methodCell(profile, method, choose, tag) {
  const { name, binary } = profile.methods[method];
  const attributes = {
    type: "button",
    title: binary ? `${name} in ${binary}` : name,
    "data-key": `method-${method}`,
    click: () => choose(method),
  };
  return element(
    "td",
    { class: "method" },
    element(
      "button",
      attributes,
      swatch(profile.methodCode[method]),
      nameElement(name),
      tag && element("span", { class: "tag" }, tag),
    ),
  );
}
