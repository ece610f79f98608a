// Starts the page. Every action changes the view in the address, and `show` then draws that view.

import { zoomTo } from "actions";
import { followView, view } from "address";
import { listenToControls, showControls } from "controls";
import { byId } from "elements";
import { Graph } from "graph";
import { showHeading } from "heading";
import { listenToKeys } from "keys";
import { kindsOfFrames } from "kinds";
import { numberLines } from "lines";
import { showPanel } from "panel";
import { readProfile } from "profile";
import { remembered, sceneOf } from "scene";
import { Table } from "table";

const profile = await readProfile(byId("profile").textContent);
Object.assign(profile, numberLines(profile), { frameKind: kindsOfFrames(profile) });
for (const method of profile.methods) {
  method.key ??= method.binary ? `${method.name} in ${method.binary}` : method.name;
}

const graph = new Graph(zoomTo);
const table = new Table();
const showPanelOnce = remembered(showPanel);
let scene;

function show(graphScroll) {
  scene = sceneOf(profile, view);
  showControls(scene);
  graph.show(scene, graphScroll);
  table.show(scene.list, scene.row?.key);
  showPanelOnce(scene.sums, scene.row, scene.row ? "" : absence());
}

/** Why the panel has no method to show. */
function absence() {
  if (!view.method) return "No method is chosen.";
  if (!scene.chosen) return `The method “${view.method}” is not in this profile.`;
  return `The method “${view.method}” has no samples in this view.`;
}

listenToControls(() => scene);
listenToKeys({ graph, table, scene: () => scene });
showHeading(profile);
byId("waiting").remove();
byId("page").hidden = false;
followView(show);
