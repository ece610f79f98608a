// Which methods a search finds, and in what share of the samples.

import { Amount } from "measure";
import { NONE } from "profile";

/** Null for no search. `found` says for each method whether it matches. */
export function search(measure, text) {
  if (!text.trim()) return null;
  const { methods, method } = measure.profile;
  const matches = matcher(text.trim());
  const found = methods.map(({ name }) => matches(name));
  const [row] = measure.sumBy((node) => (found[method[node]] ? 0 : NONE));
  return { found, total: row?.total ?? new Amount() };
}

function matcher(text) {
  if (/^\/.+\/$/.test(text)) {
    try {
      const pattern = new RegExp(text.slice(1, -1), "i");
      return (name) => pattern.test(name);
    } catch {
      // What is no regular expression is text.
    }
  }
  const lower = text.toLowerCase();
  return (name) => name.toLowerCase().includes(lower);
}
