"""The frames that a JVM reports for an address, by way of an agent that is not jitinject's."""

import re
from bisect import bisect_left, bisect_right
from pathlib import Path

from fixtures import workloads
from tests.harness.truth import Load, Truth


def agent_option(folder):
    include = Path(workloads.tool("javac")).resolve().parents[1] / "include"
    source, agent = Path(__file__).with_suffix(".c"), folder / "reported_frames.so"
    workloads.call(
        "gcc", "-shared", "-fPIC", f"-I{include}", f"-I{include}/linux", source, "-o", agent
    )
    return f"-agentpath:{agent}={folder}/reported.txt"


def plain(name):
    """`Class.method`, without parameters, and without what follows a generated class's name."""
    return re.sub(r"(\$\$Lambda\$?\d*)?(\.0x[0-9a-f]+)?(?=\.[^.]+$)", "", name.partition("(")[0])


class Reported:
    def __init__(self, folder):
        loads, self._pcs = [], {}
        for row in (folder / "reported.txt").read_text().split("\n")[:-1]:
            kind, *words = row.split()
            if kind == "code":
                time, start, size = map(int, words[:3])
                loads.append(Load(time, 0, start, start + size, words[3], b""))
                addresses, stacks = self._pcs[loads[-1]] = [], []
            else:
                addresses.append(int(words[0]))
                stacks.append(words[1:])
        self._truth = Truth(loads)

    def frames(self, address, time, is_ip):
        """(method, line), innermost first; None where the JVM says nothing.

        A position marks the end of the instructions that it describes.
        """
        addresses, stacks = self._pcs.get(self._truth.at(address, time), ([], []))
        row = (bisect_right if is_ip else bisect_left)(addresses, address)
        if row == len(stacks):
            return None
        words = stacks[row]
        return [
            (plain(f"{owner[1:-1].replace('/', '.')}.{method}"), int(line))
            for owner, method, line in zip(words[::3], words[1::3], words[2::3], strict=True)
        ]
