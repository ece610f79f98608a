"""Records the workloads, and prints the tables of docs/benchmarks.md."""

import argparse
import compileall
import tempfile
from pathlib import Path

import elfgen
import jitinject
from benchmarks import (
    answer,
    crowds,
    errors,
    flight_recorder,
    names,
    node,
    page,
    python,
    recorder,
    scale,
    speed,
    stacks,
    unwinding,
    waits,
)
from benchmarks.inputs import Inputs
from benchmarks.tables import Choice

PARTS = {
    "speed": speed,
    "answer": answer,
    "names": names,
    "scale": scale,
    "unwinding": unwinding,
    "stacks": stacks,
    "jfr": flight_recorder,
    "crowds": crowds,
    "recorder": recorder,
    "python": python,
    "waits": waits,
    "node": node,
    "page": page,
    "errors": errors,
}


def arguments():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", default=["speed"], help=f"any of {', '.join(PARTS)}")
    add("--rounds", type=int, default=3, help="how often a quick command runs")
    add("--only", metavar="REGEX", default="", help="only rows whose first cells match")
    add("--skip", metavar="REGEX", help="no rows whose first cells match")
    add("--keep", metavar="FOLDER", type=Path, help="keep the inputs there, or use them again")
    add("--prepare", action="store_true", help="only make the inputs, for --keep")
    add("--small", action="store_true", help="tiny inputs, to try the benchmarks themselves")
    parsed = parser.parse_args()
    if unknown := set(parsed.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    return parsed


def main():
    asked = arguments()
    for package in (jitinject, elfgen):  # as an installation would
        compileall.compile_dir(Path(package.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as temporary:
        inputs = Inputs((asked.keep or Path(temporary)).resolve(), asked.small)
        choice = Choice(asked.only, asked.skip)
        for part in map(PARTS.get, asked.parts):
            part.prepare(inputs, choice)
            if not asked.prepare:
                part.measure(inputs, choice, asked.rounds)


if __name__ == "__main__":
    main()
