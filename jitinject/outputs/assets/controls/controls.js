// The search box, the switches and the buttons around the graph.

import { invert, searchFor, showAll, switchTheme, zoomOut } from "actions";
import { go, view } from "address";
import { byId, link, refill } from "elements";
import { counted } from "figures";
import { wordsOf } from "folding";
import { kindsShown } from "kinds";
import { followTyping } from "typing";
import { zoomNote } from "zoom";

/** `scene` is a function that gives what is shown. */
export function listenToControls(scene) {
  followTyping(byId("search"), searchFor);
  // Were it applied on leaving the box, the page would change under the click that leaves it.
  followTyping(byId("fold"), (text, step) => go({ fold: wordsOf(text).join(" ") }, step));
  byId("zoom-out").addEventListener("click", () => zoomOut(scene()));
  byId("reset").addEventListener("click", showAll);
  byId("theme").addEventListener("click", switchTheme);
  // A list or a switch is named after the field of the view that it sets.
  addEventListener("change", ({ target: { name, value } }) => {
    if (name === "process") go({ process: value, thread: "" });
    else if (name === "view") invert(value === "inverted");
    else if (name) go({ [name]: value });
  });
}

export function showControls(scene) {
  const { measure, zoomed, skip } = scene;
  document.documentElement.dataset.theme = view.theme;
  document.body.classList.toggle("comparing", measure.hasBase);
  if (byId("search").value !== view.search) byId("search").value = view.search;
  byId("search").setAttribute("aria-invalid", Boolean(scene.searchFault));
  refill(byId("matched"), matchText(scene));
  byId("compare").value = scene.figures.wish ?? "";
  byId("by-rates").hidden = measure.profile.hasBase;
  refill(byId("zoom-note"), zoomNote(scene, view.zoom));
  refill(byId("scaling"), scene.figures.explanation);
  for (const radio of document.querySelectorAll("[type=radio]")) {
    radio.checked = !radio.value || radio.value === view[radio.name]; // the last one stays checked
  }
  byId("lines-choice").hidden = !measure.profile.places.length;
  showFolding(scene.folding);
  showLegend(measure);
  const showsAll = !zoomed.parent && !skip;
  byId("zoom-out").disabled = showsAll;
  byId("reset").disabled = showsAll;
}

function showFolding({ profile, sourceOnly, isFolded }) {
  byId("frames").hidden = !profile.hasSource && !sourceOnly;
  byId("frames").querySelector(sourceOnly ? "[value=source]" : "[value=all]").checked = true;
  if (wordsOf(byId("fold").value).join(" ") !== view.fold) byId("fold").value = view.fold;
  byId("folded").hidden = !view.fold || isFolded.includes(1);
}

/** A key to a colour that no frame can have would only be in the way. */
function showLegend({ profile, folding, waits }) {
  const kinds = new Set([
    ...kindsShown(profile, folding.isShown),
    ...waits.map(({ state }) => state),
  ]);
  for (const key of byId("kinds").querySelectorAll("[data-kind]")) {
    key.hidden = !kinds.has(key.dataset.kind);
  }
}

function matchText({ found, methodsFound, searchFault, figures, measure }) {
  if (!found) return searchFault;
  if (!methodsFound.length) {
    const { isShown } = measure.folding;
    const isHidden = found.frames.some((isFound, frame) => isFound && !isShown[frame]);
    const showHidden = () => go({ frames: "all", fold: "" });
    return isHidden
      ? ["No match in these frames. ", link("Show all frames", showHidden)]
      : "No match";
  }
  const base = measure.hasBase ? `, ${figures.baseText(found.total)} in the base` : "";
  return `${figures.text(found.total)} in ${counted(methodsFound.length, "method")}${base}`;
}
