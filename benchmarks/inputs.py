"""The real recordings, and the folder in which all inputs are kept."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks import derived
from benchmarks.timing import remove
from fixtures.workloads import record

BUSY_JVM, MANY_FUNCTIONS, ONE_SECOND = "busy JVM", "Node, 50,000 functions", "Node, one second"
WORKLOADS = (BUSY_JVM, MANY_FUNCTIONS, ONE_SECOND)
SMALLER_BY = 30


@dataclass(frozen=True)
class Inputs:
    """Each method returns the folder of an input, which it makes unless that has been kept."""

    base: Path
    small: bool

    def workload(self, name):
        def make(folder):
            if name == BUSY_JVM:
                options = ("-k", "mono", "-g", "-F", "1000" if self.small else "10000")
                record("jvm", folder, self.size(30), source="Busy.java", options=options)
            elif name == MANY_FUNCTIONS:
                record("node", folder, self.size(50_000), source="many.js")
            else:
                record("node", folder, 1)

        return self.made(name, make)

    def without_inlined_frames(self):
        """The busy JVM again, with a dump as other agents write it."""
        original = self.workload(BUSY_JVM)
        return self.made("no inlining", lambda folder: derived.without_inlining(original, folder))

    def size(self, full):
        return full // SMALLER_BY if self.small else full

    def made(self, name, make):
        folder = self.base / ("small" if self.small else "") / re.sub(r"\W+", "-", name)
        listing = folder.with_suffix(".txt")
        if not listing.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder)
            listing.write_text("\n".join(os.listdir(folder)))
        left_by_a_stopped_run = set(os.listdir(folder)) - set(listing.read_text().splitlines())
        remove(folder / name for name in left_by_a_stopped_run)
        return folder
