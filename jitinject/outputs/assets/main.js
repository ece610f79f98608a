// Starts the page. Every action changes the view in the address, and `show` then draws that view.

import { zoomTo } from "actions";
import { followView, view } from "address";
import { listenToControls, showControls } from "controls";
import { byId } from "elements";
import { showFindings } from "findings";
import { Graph } from "graph";
import { showHeading } from "heading";
import { listenToKeys } from "keys";
import { numberLines } from "lines";
import { showPanel } from "panel";
import { readProfile } from "profile";
import { remembered } from "remembered";
import { foldingFor, sceneOf } from "scene";
import { Table } from "table";
import { Timeline } from "timeline";
import { carriedZoom } from "zoom";

export const profile = await readProfile(byId("profile").textContent);
Object.assign(profile, numberLines(profile));

const graph = new Graph(zoomTo);
const table = new Table();
const timeline = new Timeline(profile);
const showPanelOnce = remembered(showPanel);
let scene;

function show({ graphScroll, isPreview = false } = {}) {
  scene = sceneOf(profile, view, isPreview);
  showControls(scene);
  timeline.show(scene);
  graph.show(scene, graphScroll);
  table.show(scene.list, scene.row?.key);
  showPanelOnce(scene.sums, scene.row, scene.row ? "" : absence());
}

/** Why the panel has no method to show. */
function absence() {
  if (scene.measure.whole.isEmpty) return "There are no samples in this view.";
  if (!view.method) return "No method is chosen.";
  if (!scene.chosen) return `The method “${view.method}” is not in this profile.`;
  return `The method “${view.method}” has no samples in this view.`;
}

listenToControls(() => scene);
listenToKeys({ graph, table, timeline, scene: () => scene });
showHeading(profile);
showFindings(profile);
byId("waiting").remove();
byId("page").hidden = false;
followView(show, (next) => carriedZoom(scene, view.zoom, foldingFor(profile, next)));
