// What was recorded, what could mislead the reader, and the notes on all else.

import { byId, element, refill, withCode } from "elements";
import { counted, duration } from "figures";

const dates = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

export function showHeading(profile) {
  const [{ command, file }] = profile.recordings;
  byId("title").textContent = command || file;
  byId("title").title = command || file;
  document.title = `${command || file} · Flame graph`;
  refill(
    byId("recordings"),
    profile.recordings.map((_, number) => facts(profile, number)),
  );
  showWarnings(profile);
}

function facts(profile, number) {
  const { file, command, host, began, seconds, timeRange, samples } = profile.recordings[number];
  const threads = profile.threads.filter((thread) => thread.recording === number);
  const processes = new Set(threads.map(({ process, pid }) => `${process} (${pid})`));
  const items = [
    ...samples.map(([event, count]) => `${counted(count, "sample")} of ${event}`),
    timeRange && `from ${secondsText(timeRange[0])} to ${secondsText(timeRange[1])} s`,
    !timeRange && seconds && duration(seconds * 1e9),
    began && dates.format(new Date(began)),
    processes.size === 1 && [...processes][0],
    host,
    file,
    command !== profile.recordings[0].command && command,
  ];
  return element(
    "ul",
    { class: "facts" },
    profile.recordings.length > 1 && element("li", { class: "run" }, runName(profile, number)),
    items.filter(Boolean).map((item) => element("li", { title: item }, item)),
  );
}

function secondsText(seconds) {
  return Number(seconds.toFixed(3));
}

/** Repeats are numbered. */
function runName({ recordings }, number) {
  const { isBase } = recordings[number];
  const side = recordings.filter((recording) => recording.isBase === isBase);
  if (side.length === 1) return isBase ? "Base" : "This run";
  return `${isBase ? "Base" : "Run"} ${side.indexOf(recordings[number]) + 1}`;
}

/** Runs of one program mostly have the same warnings, so each kind is said once. */
function showWarnings(profile) {
  const warnings = profile.recordings.flatMap((recording, number) =>
    recording.warnings.map((one) => ({
      ...one,
      run: number ? `${runName(profile, number)}: ` : "",
    })),
  );
  const kinds = [...Map.groupBy(warnings, ({ kind }) => kind).values()].map((ofKind) =>
    ofKind.toSorted((a, b) => b.misleads - a.misleads),
  );
  const misleading = kinds.filter(([first]) => first.misleads).map(sentences);
  const notes = kinds.filter(([first]) => !first.misleads).map(sentences);
  const folded = ([first, ...more]) =>
    element("details", {}, element("summary", {}, first), paragraphs(more));
  byId("warnings").hidden = !misleading.length;
  refill(
    byId("warnings"),
    element("h2", {}, "Read with care"),
    element("div", {}, misleading.map(folded)),
  );
  byId("show-notes").hidden = !notes.length;
  byId("show-notes").textContent = counted(notes.length, "note");
  refill(
    byId("note-list"),
    notes.map((one) => element("li", {}, paragraphs(one))),
  );
}

/** What happened, where else it did, and what to do. */
function sentences(ofKind) {
  const [first, ...others] = new Set(
    ofKind.flatMap(({ run, details }) => details.map((one) => run + one)),
  );
  const { misleads, share, count } = ofKind[0];
  const extent =
    misleads && !/\d%/.test(first)
      ? `. That concerns ${Math.round(100 * share)}% of the samples`
      : "";
  return [
    `${first}${count > 1 ? ` (${count} of this kind)` : ""}${extent}.`,
    ...others.map((detail) => `Also: ${detail}.`),
    ...new Set(ofKind.map(({ advice }) => advice)),
  ].map(withCode);
}

function paragraphs(texts) {
  return texts.map((text) => element("p", {}, text));
}
