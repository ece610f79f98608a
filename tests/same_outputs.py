"""Shows that a change alters no output: python -m tests.same_outputs COMMIT [FIXTURE...]

The commit's code and the working tree's rewrite each fixture in several ways. The outputs and
their ELF files must be the same, byte for byte. Then both draw the fixture and its rewrites: the
folded stacks must have the same lines, and the JSON all that the commit's has.
"""

import argparse
import json
import math
import shutil
import sys
import tempfile
from pathlib import Path

from fixtures.release import ROOT, code_of, run_with
from tests.harness.bench import contents

RECORDINGS = ROOT / "fixtures" / "recordings"
WAYS = [[], ["--pack"], ["--all"], ["--methods"], ["--low-memory", "--compress"]]
DRAWN = [None, [], ["--pack"], ["--methods"]]


def written(code, recording, options, folder):
    """Both sides write to one folder in turn, since an output holds its ELF folder's path."""
    folder.mkdir()
    run_with(code, "--quiet", "-i", recording, *options, cwd=folder)
    files = contents(folder)
    shutil.rmtree(folder)
    return files


def drawn(code, recording, options, folder):
    """The folded stacks and the JSON of a recording; with `options`, of its rewrite."""
    folder.mkdir()
    if options is not None:
        run_with(code, "--quiet", "-i", recording, *options, cwd=folder)
        recording = "perf.jit.data"
    words = ["flamegraph", "--quiet", "--json", "-i", recording, "-o", "out.folded"]
    summary = json.loads(run_with(code, *words, cwd=folder))
    del summary["seconds"]
    summary["methods"].sort(key=lambda one: (round(one["self_share"], 12), one["name"]))  # ties
    stacks = sorted((folder / "out.folded").read_bytes().splitlines())
    shutil.rmtree(folder)
    return {"stacks": stacks, **summary}


def still_holds(before, after):
    """Later code may add keys, and may add up fractions in another order."""
    if isinstance(before, dict):
        return all(still_holds(value, after.get(key)) for key, value in before.items())
    if isinstance(before, list):
        return len(before) == len(after) and all(map(still_holds, before, after))
    return math.isclose(before, after) if isinstance(before, float) else before == after


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("fixtures", nargs="*", help="fixtures' names, or paths of such folders")
    arguments = parser.parse_args()
    folders = [RECORDINGS / name for name in arguments.fixtures] or sorted(RECORDINGS.iterdir())
    all_same = True
    with tempfile.TemporaryDirectory() as scratch:
        earlier, outputs = code_of(arguments.commit, scratch), Path(scratch, "outputs")
        for folder in folders:
            for options in WAYS:
                before = written(earlier, folder / "perf.data", options, outputs)
                after = written(ROOT, folder / "perf.data", options, outputs)
                differing = sorted({name for name, _ in before.items() ^ after.items()})
                verdict = f"{len(differing)} differ: {differing[:3]}" if differing else "the same"
                files = sum(content is not None for content in after.values())
                print(f"{folder.name:10} {' '.join(options):24} {files:5} files, {verdict}")
                all_same = all_same and not differing
            for options in DRAWN:
                before = drawn(earlier, folder / "perf.data", options, outputs)
                after = drawn(ROOT, folder / "perf.data", options, outputs)
                differing = [key for key in before if not still_holds(before[key], after[key])]
                verdict = f"these differ: {differing}" if differing else "the same"
                way = "drawn raw" if options is None else " ".join(["drawn after", *options])
                print(f"{folder.name:10} {way:24} {len(after['stacks']):5} stacks, {verdict}")
                all_same = all_same and not differing
    return 0 if all_same else 1


if __name__ == "__main__":
    sys.exit(main())
