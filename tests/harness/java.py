"""What the tests of Java's stacks and of the agent share: the program `Trials`, and JFR."""

import os
import re
import struct
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fixtures.workloads import PROGRAMS, call
from tests.harness.judges import perf_samples
from tests.harness.recording import record

TRIALS = PROGRAMS / "Trials.java"
DAY = 86_400


def trials(folder, seconds):
    """Compiles the program, and returns what must follow `java` to run it."""
    quickly = ["-J-XX:TieredStopAtLevel=1"]
    call("javac", *quickly, "--release", "8", "-encoding", "UTF-8", "-d", folder, TRIALS)
    return ["-Xmx64m", "-Xss4m", "-cp", str(folder), "Trials", str(seconds), str(folder)]


def line_of(text):
    lines = TRIALS.read_text("utf-8").splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def add_smap(folder, smap, name="PluginA"):
    """Gives a class a map of its lines, as Kotlin's compiler would."""
    path = Path(folder, f"{name}.class")
    name = re.search(rb"#(\d+) = Utf8 +SourceDebugExtension", call("javap", "-v", path))[1]
    content = path.read_bytes()
    assert content[-10:-8] == b"\0\1"  # It has one attribute, the name of its file.
    attribute = struct.pack(">HI", int(name), len(smap)) + smap
    path.write_bytes(content[:-10] + b"\0\2" + content[-8:] + attribute)


def samples_in(recording, perf="perf"):
    return perf_samples(recording, perf, stacks=True, options=["--max-stack", "8000"])


def stacks_in(recording):
    """The frames of each sample as perf reads them, from the innermost on."""
    return [one.frames for one in samples_in(recording)]


def is_java(frame):
    return "jit-methods" in frame.file and "." in frame.name


def methods_of(frames):
    """The names of the Java methods, without their parameters."""
    return [frame.name.partition("(")[0] for frame in frames if is_java(frame)]


def flight_recorder_stacks(java, recording):
    """The time of day and the methods of each of JFR's samples, which are all in Java code."""
    jfr = [Path(java).resolve().with_name("jfr"), "-J-XX:TieredStopAtLevel=1", "print"]
    options = ["--events", "ExecutionSample", "--stack-depth", "2000"]
    printed = call(*jfr, *options, recording, env={**os.environ, "TZ": "UTC"})
    for event in printed.decode().split("jdk.ExecutionSample {")[1:]:
        hours, minutes, seconds = re.search(r"startTime = (\d+):(\d+):([\d.]+)", event).groups()
        time_of_day = 3600 * int(hours) + 60 * int(minutes) + float(seconds)
        yield time_of_day, re.findall(r"^ {4}([\w.$<>]+)\(", event, re.M)


def nearest(samples, times_of_day):
    """For each of those times, the sample that was taken closest to it."""
    own = np.array([one.time for one in samples]) / 1e9 + (time.time() - time.monotonic())
    distances = (abs((own - one + DAY / 2) % DAY - DAY / 2) for one in times_of_day)
    return [samples[one.argmin()] for one in distances]


def totals(stacks):
    """For each method, the percentage of the stacks that hold it."""
    counts = Counter(method for stack in stacks for method in set(stack))
    return Counter({method: 100 * count / len(stacks) for method, count in counts.items()})


def is_compiling(methods):
    return any(name.startswith("com.sun.tools.") for name in methods)


class Compared(NamedTuple):
    report: dict
    all_ours: list
    ours: list
    theirs: list
    """Stacks of the same moments."""
    different_samples: int


def beside_flight_recorder(launcher, arguments, folder):
    """Records the Java compiler with both profilers.

    JFR samples by the wall clock, and less often while the machine is busy. So that no phase
    weighs more in one profile, each of its samples is paired with ours of the same moment.
    """
    (folder / "samples.jfc").write_text(
        '<configuration version="2.0"><event name="jdk.ExecutionSample">'
        '<setting name="enabled">true</setting><setting name="period">2 ms</setting>'
        "</event></configuration>"
    )
    flight = ["-XX:FlightRecorderOptions=stackdepth=2000", "-Xlog:jfr+startup=off"]
    flight += ["-XX:StartFlightRecording=filename=flight.jfr,settings=./samples.jfc"]
    report = record(folder, "--methods", "-F", "499", "--", launcher, *flight, *arguments)
    samples = samples_in(folder / "perf.jit.data")
    samples = [one for one in samples if is_compiling(methods_of(one.frames))]
    flown = flight_recorder_stacks(launcher, folder / "flight.jfr")
    times, theirs = zip(*(one for one in flown if is_compiling(one[1])), strict=True)
    paired = nearest([one for one in samples if is_java(one.frames[0])], times)
    all_ours, ours = ([methods_of(one.frames) for one in some] for some in (samples, paired))
    return Compared(report, all_ours, ours, theirs, len({one.time for one in paired}))
