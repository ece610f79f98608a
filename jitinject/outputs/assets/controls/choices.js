// The lists from which the reader chooses a process, threads, an event and what the threads did.

import { byId, element, refill } from "elements";
import { counted, percent } from "figures";
import { wholeRun } from "ranges";
import { filterFor, STATE_CHOICES } from "selection";

const EVEN_IDLE_ONES = "all";

/**
 * Fills the lists, with the shares that they have in the range. Returns the event, the states, and
 * for each thread whether it is chosen.
 */
export function choose(profile, view, range) {
  const event = Math.max(profile.events.indexOf(view.event), 0);
  const events = profile.events.map((name) => option(name, name));
  fill(byId("event"), events, profile.events[event]);

  const hasWaits = profile.hasWaits[event];
  const state = hasWaits && STATE_CHOICES.has(view.state) ? view.state : "";
  const states = hasWaits ? STATE_CHOICES.get(state) : ["running"];
  byId("state").value = state;
  byId("state").parentElement.hidden = !hasWaits;

  byId("with-idle").hidden = !hasWaits || !profile.tallyReason.includes(profile.idleReason);

  const choice = { event, states, withIdle: state === "all" };
  const threads = weighed(profile, choice, range);
  const inProcess = chooseProcess(threads, view.process);
  const chosen = new Set(chooseThreads(inProcess, view.thread, states.at(-1) !== "running"));
  return { ...choice, threads: threads.map((thread) => chosen.has(thread)) };
}

/** Each thread with its labels and weight. Ids differ between runs, so then names must do. */
function weighed(profile, choice, range) {
  const withIds = profile.recordings.length === 1;
  const threads = profile.threads.map(({ process, pid, name, tid, pool, worked }) => ({
    process: withIds ? `${process} (${pid})` : process,
    label: withIds ? `${name} (${tid})` : name,
    pool,
    worked,
    weight: 0,
  }));
  const { tallyThread, tallyBin, tallyWeight } = profile;
  const { first, end } = range ?? wholeRun(profile);
  const passes = filterFor(profile, choice);
  const isBase = profile.threads.map(({ recording }) => profile.recordings[recording].isBase);
  for (let tally = 0; tally < tallyThread.length; tally++) {
    const thread = tallyThread[tally];
    if (tallyBin[tally] >= first && tallyBin[tally] < end && !isBase[thread] && passes(tally)) {
      threads[thread].weight += tallyWeight[tally];
    }
  }
  return threads;
}

function chooseProcess(threads, wanted) {
  const processes = grouped(threads, (thread) => thread.process);
  const chosen = processes.length > 1 && processes.find(({ value }) => value === wanted);
  const options =
    processes.length > 1
      ? [option("", "All processes"), ...processes.map((one) => weighedOption(one, threads))]
      : [option("", processes[0].value)];
  fill(byId("process"), options, chosen ? wanted : "");
  return chosen ? chosen.threads : threads;
}

/** A pool is one choice, and its threads follow at the end. Idle threads would drown the waits. */
function chooseThreads(threads, wanted, showsWaits) {
  const singles = grouped(threads, (thread) => thread.label);
  if (singles.length === 1) {
    fill(byId("thread"), [option("", singles[0].value)], "");
    return threads;
  }
  const workers = showsWaits ? threads.filter((thread) => thread.worked) : threads;
  const hidesIdle = workers.length > 0 && workers.length < threads.length;
  const everything = { value: hidesIdle ? EVEN_IDLE_ONES : "", text: "All threads", threads };
  const working = { value: "", threads: workers };
  working.text = `${workers.length} that worked, of ${threads.length}`;
  const wholes = hidesIdle ? [working, everything] : [everything];

  const groups = grouped(threads, (thread) => thread.pool).map((pool) => {
    const members = grouped(pool.threads, (thread) => thread.label);
    const text = `${pool.value} (${counted(members.length, "thread")})`;
    return members.length > 1 ? { ...pool, text, members } : members[0];
  });
  const options = (some) => some.map((one) => weighedOption(one, threads));
  const pools = groups.filter((group) => group.members);
  const chosen = [...wholes, ...groups, ...singles].find(({ value }) => value === wanted);
  fill(
    byId("thread"),
    [
      wholes.map(({ value, text }) => option(value, text)),
      options(groups),
      pools.map(({ text, members }) => element("optgroup", { label: text }, options(members))),
    ],
    chosen ? wanted : "",
  );
  return (chosen ?? wholes[0]).threads;
}

/** The distinct values of the threads, each with its threads; the heaviest first. */
function grouped(threads, keyOf) {
  return [...Map.groupBy(threads, keyOf)]
    .map(([value, own]) => ({ value, threads: own, weight: weightOf(own) }))
    .sort((a, b) => b.weight - a.weight);
}

function weightOf(threads) {
  return threads.reduce((sum, thread) => sum + thread.weight, 0);
}

function weighedOption({ value, text, weight }, all) {
  return option(value, `${text ?? value} · ${percent(weight / (weightOf(all) || 1))}`);
}

function option(value, text) {
  return element("option", { value }, text);
}

function fill(select, options, value) {
  refill(select, options);
  select.value = value;
  select.disabled = select.length < 2;
}
