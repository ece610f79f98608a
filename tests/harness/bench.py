"""A folder in which a story is written down, rewritten and looked at."""

import subprocess
import sys
from pathlib import Path

from jitinject import inject
from tests.harness.builders.story import write_files
from tests.harness.judges import perf_samples

COMMAND = [sys.executable, "-m", "jitinject"]


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.input, self.output = folder / "perf.data", folder / "perf.jit.data"
        self.elf_dir = folder / "perf.jit.data.elf"

    def write(self, story, form="file"):
        write_files(self.folder, story.files(form))

    def inject(self, story=None, form="file", **options):
        if story:
            self.write(story, form)
        self.report = inject(self.input, self.output, **options)
        return self.report

    def names(self, story=None, perf="perf", **options):
        """Rewrites the story, if there is one, and returns the name that perf gives each sample."""
        if story:
            self.inject(story, **options)
        return [sample.name for sample in perf_samples(self.output, perf)]

    @property
    def warnings(self):
        """The details of the last run's warnings, by kind."""
        return {notice.kind: " ".join(notice.details) for notice in self.report.warnings}

    def elf_files(self):
        return sorted(self.elf_dir.glob("*"))

    def command(self, *words, **how):
        how.setdefault("stdin", None if "input" in how else subprocess.DEVNULL)
        words = [*COMMAND, *map(str, words)]
        return subprocess.run(words, cwd=self.folder, capture_output=True, timeout=120, **how)


def contents(folder):
    """Every file below a folder, hidden ones too; None for a folder."""
    paths = sorted(Path(folder).rglob("*"))
    return {str(p.relative_to(folder)): p.read_bytes() if p.is_file() else None for p in paths}
