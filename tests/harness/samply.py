"""samply as a judge. Its profile holds addresses, which its own local server names on request."""

import json
import re
import subprocess
import tempfile
import urllib.request
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

from tests.harness.judges import UNKNOWN, Frame, Sample, need, perf_samples, run


def samply_samples(path):
    """samply counts time from an origin of its own, so the times are perf's, thread by thread."""
    times = defaultdict(list)
    for sample in perf_samples(path):
        times[sample.tid].append(sample.time)
    with tempfile.TemporaryDirectory() as folder:
        run("samply", "import", "--save-only", "-o", f"{folder}/profile.json", path)
        profile = json.loads(Path(folder, "profile.json").read_text())
        threads = [one for one in profile["threads"] if one["samples"]["length"]]
        tables = [_frames(thread) for thread in threads]
        wanted = sorted({frame[:2] for table in tables for frame in table if frame[0] is not None})
        names = dict(zip(wanted, _names(wanted, profile["libs"], folder), strict=True))
    for thread, table in zip(threads, tables, strict=True):
        pid, tid = (int(float(thread[key])) for key in ("pid", "tid"))
        frames = [Frame(one[1], names.get(one[:2], one[2]), "") for one in table]
        for stack in thread["samples"]["stack"]:
            found = []
            while stack is not None:
                found.append(frames[thread["stackTable"]["frame"][stack]])
                stack = thread["stackTable"]["prefix"][stack]
            yield Sample(pid, tid, times[tid].pop(0), tuple(found))


def _frames(thread):
    """Each frame's library or None, its address there, and its label."""
    frames, functions, libraries = thread["frameTable"], thread["funcTable"], []
    for resource in functions["resource"]:
        libraries.append(thread["resourceTable"]["lib"][resource] if resource >= 0 else None)
    return [
        (libraries[function], address, thread["stringArray"][functions["name"][function]])
        for function, address in zip(frames["func"], frames["address"], strict=True)
    ]


def _names(frames, libraries, folder):
    job = {
        "memoryMap": [[one["debugName"], one["breakpadId"]] for one in libraries],
        "stacks": [frames],
    }
    words = [need("samply"), "load", "--no-open", f"{folder}/profile.json"]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            found = next(filter(None, (re.search(r"symbolServer=(\S+)", s) for s in server.stdout)))
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(
                f"{unquote(found[1])}/symbolicate/v5", json.dumps(job).encode()
            ) as reply:
                (named,) = json.load(reply)["results"][0]["stacks"]
        finally:
            server.kill()
    return [frame.get("function", UNKNOWN) for frame in named]
