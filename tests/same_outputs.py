"""Shows that a change alters no output: python -m tests.same_outputs COMMIT [FIXTURE...]

The commit's code and the working tree's rewrite each fixture in several ways. The outputs and
their ELF files must be the same, byte for byte.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from fixtures.release import ROOT, code_of, run_with
from tests.built.bench import contents

RECORDINGS = ROOT / "fixtures" / "recordings"
WAYS = [[], ["--pack"], ["--all"], ["--low-memory", "--compress"]]


def written(code, recording, options, folder):
    """Both sides write to one folder in turn, since an output holds its ELF folder's path."""
    folder.mkdir()
    run_with(code, "--quiet", "-i", recording, *options, cwd=folder)
    files = contents(folder)
    shutil.rmtree(folder)
    return files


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
    return 0 if all_same else 1


if __name__ == "__main__":
    sys.exit(main())
