// The search box, the switches and the buttons around the graph.

import { invert, searchFor, showAll, switchTheme, zoomOut } from "actions";
import { go, view } from "address";
import { byId, refill } from "elements";
import { counted } from "figures";

/** `scene` is a function that gives what is shown. */
export function listenToControls(scene) {
  byId("search").addEventListener("input", ({ target }) => searchFor(target.value));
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
  byId("compare").value = view.compare === "amounts" ? view.compare : "";
  for (const radio of document.querySelectorAll("[type=radio]")) {
    radio.checked = !radio.value || radio.value === view[radio.name]; // the last one stays checked
  }
  const showsAll = !zoomed.parent && !skip;
  byId("zoom-out").disabled = showsAll;
  byId("reset").disabled = showsAll;
}

function matchText({ found, methodsFound, searchFault, figures, measure }) {
  if (!found) return searchFault;
  if (!methodsFound.length) return "No match";
  const base = measure.hasBase ? `, ${figures.baseText(found.total)} in the base` : "";
  return `${figures.text(found.total)} in ${counted(methodsFound.length, "method")}${base}`;
}
