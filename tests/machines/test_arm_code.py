"""Arm's instructions and unwind tables: real ones judged by binutils, and damaged ones."""

import random
import re

import pytest

from fixtures.arm_machine import ROOT
from jitinject.machines.aarch64 import ARCHITECTURE
from jitinject.machines.aarch64.instructions import Access, Setting, decode, effect_of
from jitinject.machines.aarch64.registers import LR, REGISTERS, SP
from jitinject.machines.aarch64.tracing import Tracer
from jitinject.machines.paths import Does
from jitinject.machines.rules import CFA, RuleTable, Stop, Value, word_at
from jitinject.runtimes.jvm.aarch64 import frames
from jitinject.runtimes.jvm.aarch64.interpreter import Interpreter
from jitinject.runtimes.jvm.frame_layout import FrameLayout
from jitinject.samples.unwinding.unwind_table import UnwindTable
from jitinject.support.source import Source
from tests.harness.judges import lacking, run

pytestmark = pytest.mark.slow
LIBC = ROOT / "lib/aarch64-linux-gnu/libc.so.6"
NUMBERS = {"sp": SP, "xzr": 31} | {f"x{number}": number for number in range(31)}
JUMPS = {
    **dict.fromkeys(("cbz", "cbnz", "tbz", "tbnz", "b."), Does.BRANCH),
    **dict.fromkeys(("udf", "brk"), Does.HALT),
    "b": Does.JUMP,
    "bl": Does.CALL,
    "ret": Does.RETURN,
    "br": Does.JUMP_INDIRECTLY,
    "blr": Does.CALL_INDIRECTLY,
}


@pytest.fixture(scope="module")
def libc():
    """Its code lies at its addresses."""
    return LIBC.read_bytes() if LIBC.exists() else lacking("the Arm machine")


@pytest.fixture(scope="module")
def listing(libc):
    text = run("aarch64-linux-gnu-objdump", "--disassemble", LIBC).decode()
    found = re.findall(r"(\w+):\t(\w{8}) \t([a-z]\w*\.?)\w*\t?(.*)", text)
    return [(int(at, 16), int(word, 16), *rest) for at, word, *rest in found]


@pytest.fixture(scope="module")
def rows(libc):
    """Where each rule of readelf's begins, with the frame's end and the return address."""
    found = []
    for entry in run("readelf", "-wN", "-wF", LIBC).decode().split("\n\n"):
        if head := re.match(r".* FDE .*\.\.(\w+)\n +LOC (.*)\n", entry):
            for row in entry[head.end() :].splitlines():
                address, *cells = re.sub(r" \(\w+\)", "", row).split()
                cells = dict(zip(head[2].split(), cells, strict=True))
                register, _, offset = cells["CFA"].partition("+")
                saved = cells.get("ra", "u")
                if register in ("sp", "x29") and address < head[1] and saved[0] in "uc":
                    link = Value(LR) if saved == "u" else word_at(CFA, int(saved[1:]))
                    found.append((int(address, 16), Value(NUMBERS[register], int(offset)), link))
    assert len(found) > 10_000
    return found


def test_jumps_are_those_that_objdump_shows(libc, listing):
    assert len(listing) > 200_000
    for at, _, name, operands in listing:
        found = decode(libc, at)
        assert found.does is JUMPS.get(name, Does.OTHER), (at, name)
        if found.does in (Does.JUMP, Does.CALL, Does.BRANCH):
            assert f"{found.number:x} <" in operands


def test_moves_of_words_are_those_that_objdump_shows(listing):
    moves = r"(x\w+)(?:, (x\w+))?, \[(\w+)(?:, #(-?\d+))?\](!)?(?:, #(-?\d+))?"
    compared = 0
    for _, word, name, operands in listing:
        if re.fullmatch("(ld|st)(p|u?r)", name) and (found := re.fullmatch(moves, operands)):
            *registers, base, offset, is_kept, after = found.groups()
            registers = tuple(NUMBERS[one] for one in registers if one)
            step = int(after or (offset if is_kept else 0) or 0)
            expected = Access(name[0] == "l", registers, 8, NUMBERS[base], int(offset or 0), step)
        elif name in ("add", "sub") and (
            found := re.fullmatch(r"(sp|x\d+), (sp|x\d+), #(\w+)", operands)
        ):
            number = int(found[3], 16) * (1 if name == "add" else -1)
            expected = Setting(NUMBERS[found[1]], NUMBERS[found[2]], number)
        else:
            continue
        assert effect_of(word) == expected, (name, operands)
        compared += 1
    assert compared > 50_000


def test_rules_are_those_that_readelf_works_out(rows):
    with LIBC.open("rb") as file:
        table = UnwindTable(Source("libc", file.fileno(), LIBC.stat().st_size), ARCHITECTURE)
        wrong = [
            row
            for row in rows
            if (rule := table.rule_at(row[0])).ending == 0 and rule[:2] != row[1:]
        ]
    assert wrong == []


def test_code_without_its_table_mostly_gives_the_same_rule(libc, rows):
    """The others are paths that never return, and code that changes stacks."""
    tracer = Tracer(libc)
    by_sp = [row for row in rows if row[1].register == SP]
    same = 0
    for at, end, link in by_sp:
        rule = tracer.guess(at, Stop.INTERRUPTED, True)
        places = (Value(LR), word_at(SP, end.offset + link.offset) if link.loaded else link)
        same += rule.stack_pointer == end and rule.return_address in places
    assert same > 0.9 * len(by_sp), same / len(by_sp)


def test_any_words_as_code_give_a_rule_that_the_walk_can_hold(libc, listing):
    numbers = RuleTable(ARCHITECTURE.preserved, ARCHITECTURE.by_frame_pointer)
    for seed in range(2000):
        dice = random.Random(seed)
        real = b"".join(libc[at : at + 4] for at, *_ in dice.sample(listing, 30))
        code = real if seed % 2 else dice.randbytes(61)
        layout = FrameLayout(*(dice.choice([-1, 0, 5, 48, 2**31 - 1, -(2**31)]) for _ in range(8)))
        offset, stop = dice.randrange(len(code) + 2), dice.choice(list(Stop))
        for rule in (
            frames.method_rule(layout, code, offset, stop, seed % 3 == 0),
            frames.stub_rule(
                layout, dice.choice([b"stub", b"I2C/C2I adapters"]), code, offset, stop
            ),
            Interpreter(code, layout.slot).rule_at(offset),
            Tracer(code).guess(offset, stop, True),
        ):
            assert numbers.registers[: numbers.number(rule) + 1].max() < REGISTERS
