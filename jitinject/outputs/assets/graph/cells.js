// The cells that the tables and the lists of a chosen method share.

import { chooseMethod } from "actions";
import { element } from "elements";
import { swatch } from "kinds";
import { nameElement } from "names";

const SMALLEST_BAR = 0.04;

/** A figure, on a bar that shows its share. */
export function amountCell(amount, figures) {
  const attributes = {
    class: amount.weight ? "number share" : "number share none",
    style: figures.share(amount) >= SMALLEST_BAR && `--share:${100 * figures.share(amount)}%`,
    title: figures.details(amount).join(" · "),
  };
  return element("td", attributes, figures.text(amount));
}

export function changeCell(amount, figures) {
  const attributes = {
    class: `number change-${figures.trend(amount)}`,
    title: `${figures.baseText(amount)} in the base`,
  };
  return element("td", attributes, amount.isEmpty ? "" : figures.changeText(amount));
}

/**
 * A button that chooses the method. After a change, the focus returns to the button with the same
 * `key`. `label` takes the place of the method's name, and `tag` is a word to stand beside it.
 */
export function methodCell({ measure, usualKind }, number, { key, label, tag }) {
  const method = measure.profile.methods[number];
  const attributes = {
    type: "button",
    title: method.binary ? `${method.name} in ${method.binary}` : method.name,
    "data-key": key,
    click: () => chooseMethod(method),
  };
  const button = element(
    "button",
    attributes,
    swatch(usualKind(number)),
    label ?? nameElement(method),
    tag && element("span", { class: "tag" }, tag),
  );
  return element("td", { class: "method" }, button);
}
