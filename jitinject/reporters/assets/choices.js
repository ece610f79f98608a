// The choice of process, thread and event.

import { byId, element, refill } from "elements";
import { percent } from "figures";

/** Ids differ from run to run, so against a base, processes and threads go by name alone. */
function labels(profile, { process, pid, name, tid }) {
  if (profile.hasBase) return { process, thread: name };
  return { process: `${process} (${pid})`, thread: `${name} (${tid})` };
}

/** Fills the lists, and returns the event and for each thread whether it is chosen. */
export function choose(profile, view) {
  const event = Math.max(profile.events.indexOf(view.event), 0);
  const threads = weighed(profile, event);
  const inProcess = narrow(threads, "process", "All processes", view.process);
  const chosen = new Set(narrow(inProcess, "thread", "All threads", view.thread));
  const options = profile.events.map((name) => [name, name]);
  fill(byId("event"), options, profile.events[event]);
  return { event, threads: threads.map((thread) => chosen.has(thread)) };
}

function weighed(profile, event) {
  const threads = profile.threads.map((thread) => ({ ...labels(profile, thread), weight: 0 }));
  profile.tallyThread.forEach((thread, tally) => {
    if (profile.tallyEvent[tally] === event && profile.threads[thread].recording === 0) {
      threads[thread].weight += profile.tallyWeight[tally];
    }
  });
  return threads;
}

/** Lists the values of a field, heaviest first, and returns the threads with the wanted one. */
function narrow(threads, field, everything, wanted) {
  const weights = new Map();
  let whole = 0;
  for (const thread of threads) {
    weights.set(thread[field], (weights.get(thread[field]) ?? 0) + thread.weight);
    whole += thread.weight;
  }
  const options = [...weights]
    .sort((a, b) => b[1] - a[1])
    .map(([label, weight]) => [label, `${label} · ${percent(weight / (whole || 1))}`]);
  const value = weights.size > 1 && weights.has(wanted) ? wanted : "";
  const only = [["", options[0][0]]];
  fill(byId(field), options.length > 1 ? [["", everything], ...options] : only, value);
  return value ? threads.filter((thread) => thread[field] === value) : threads;
}

function fill(select, options, value) {
  refill(
    select,
    options.map(([value, text]) => element("option", { value }, text)),
  );
  select.value = value;
  select.disabled = options.length < 2;
}
