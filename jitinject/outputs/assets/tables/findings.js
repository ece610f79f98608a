// What stands out in the profile, each finding with what the reader can do about it.

import { chooseMethod } from "actions";
import { go } from "address";
import { byId, element, link, refill } from "elements";
import { spellings } from "names";
import { afterWarmUp, rangeField } from "ranges";

export function showFindings(profile) {
  const items = profile.findings.map((finding) => element("li", {}, sentence(profile, finding)));
  byId("findings").hidden = !items.length;
  refill(byId("findings"), element("h2", {}, "Findings"), element("ul", {}, items));
}

function sentence(profile, { kind, text, method }) {
  const range = kind === "warm-up" && afterWarmUp(profile);
  const leaveOut = () => go({ time: rangeField(profile, range) });
  if (range) return [text, " ", link("Leave out the warm-up", leaveOut)];
  const named = profile.methods.find(({ name }) => name === method);
  if (!named || !text.startsWith(method)) return text;
  return [link(spellings(named).short, () => chooseMethod(named)), text.slice(method.length)];
}
