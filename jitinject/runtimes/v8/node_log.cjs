// Switches on the parts of V8's log that say what was inlined, since NODE_OPTIONS refuses their
// flags. Node runs this file before the program, in each process and each Worker.
"use strict";

const fs = require("fs");
const path = require("path");

const DESCRIPTORS = "/proc/self/fd";
const USERS_OWN_LOG = /(^|\s)--(prof|log([-_]\S+|file\S*)?|ll[-_]prof)(\s|$)/;

// The logs that V8 has open in this process, where --perf-prof has made it create them.
function openLogs() {
  const name = new RegExp(`/isolate-0x[0-9a-f]+-${process.pid}-(\\d+-)?v8\\.log$`);
  const files = fs.readdirSync(DESCRIPTORS).map((descriptor) => {
    try {
      return fs.readlinkSync(path.join(DESCRIPTORS, descriptor));
    } catch {
      return ""; // the listing's own descriptor, which is closed by now
    }
  });
  return files.filter((file) => name.test(file));
}

// A log holds source code, so only its owner may read it.
function protectOurLogs() {
  try {
    for (const log of openLogs()) if (/-\d+-\d+-v8\.log$/.test(log)) fs.chmodSync(log, 0o600);
  } catch {
    // `record` does it again when the program has ended.
  }
}

function switchOn() {
  const [log] = openLogs();
  // Without a file, V8 would write to the program's standard output.
  if (!log || USERS_OWN_LOG.test(process.execArgv.join(" "))) return;
  fs.chmodSync(log, 0o600);
  fs.renameSync(log, log.replace(/v8\.log$/, `${Date.now()}-v8.log`));
  // Workers then log here even after the program has changed its folder. V8 splits flags at spaces.
  const folder = /[\s%]/.test(path.dirname(log)) ? "." : path.dirname(log);
  const flags = [`--logfile=${folder}/%t-v8.log`, "--log-code"];
  // Earlier versions log both anyway, and would complain of the flags on standard error.
  if (parseInt(process.versions.node) >= 20) flags.push("--log-source-position", "--log-source-code");
  require("v8").setFlagsFromString(flags.join(" "));
  // A Worker that is given an environment of its own does not run this file.
  require("diagnostics_channel").subscribe?.("worker_threads", ({ worker }) =>
    worker.once("online", protectOurLogs),
  );
}

delete require.cache[__filename];
try {
  if (require("worker_threads").isMainThread) switchOn();
  else protectOurLogs();
} catch {
  // The program must run all the same, for instance under --permission. The rewrite warns.
}
