"""Instructions and unwind tables: real ones judged by binutils, and damaged ones."""

import os
import random
import re
from contextlib import suppress

import pytest

from jitinject.machines import rules
from jitinject.machines.rules import CFA, RuleTable, Stop, Value, word_at
from jitinject.machines.x86_64 import ARCHITECTURE, tracing
from jitinject.machines.x86_64 import instructions as x86
from jitinject.machines.x86_64.registers import RBP, REGISTERS, RSP
from jitinject.runtimes.jvm.frame_layout import FrameLayout
from jitinject.runtimes.jvm.x86_64 import frames as hotspot_code
from jitinject.runtimes.jvm.x86_64.interpreter import Interpreter
from jitinject.samples.unwinding.unwind_table import UnwindTable
from jitinject.support.errors import Unavailable
from jitinject.support.source import Source
from tests.fuzz import mutated
from tests.harness.builders import jvm as stories
from tests.harness.judges import run

pytestmark = pytest.mark.slow
STUB_NAMES = (b"stub", b"I2C/C2I adapters", b"ExceptionBlob", b"SafepointBlob", b"cont_thaw")


@pytest.fixture(scope="module")
def libc():
    return run("gcc", "-print-file-name=libc.so.6").decode().strip()


def table_of(content):
    with open(os.memfd_create("binary"), "w+b", buffering=0) as file:
        file.write(content)
        return UnwindTable(Source("binary", file.fileno(), len(content)), ARCHITECTURE)


def test_instructions_are_as_long_as_objdump_says(libc):
    listing = run("objdump", "--disassemble", "--insn-width=15", libc).decode()
    instructions = set(re.findall(r":\t([0-9a-f ]+?) *\t(\S+)", listing))
    assert len(instructions) > 50_000
    for text, name in instructions:
        code = bytes.fromhex(text)
        found = x86.decode(code + bytes(16), 0)
        if found.does is x86.Does.HALT:
            assert name in ("hlt", "ud2", "int3")
        elif code[0] != 0x9B:  # objdump joins `wait` with the instruction that follows
            assert found.end == len(code), (text, name)
            assert (found.does is x86.Does.RETURN) == (name == "ret") or name == "repz"


def test_rules_are_those_that_readelf_works_out(libc):
    with open(libc, "rb") as file:
        table = table_of(file.read())
    registers = {"rsp": RSP, "rbp": RBP}
    compared = 0
    for entry in run("readelf", "-wN", "-wF", libc).decode().split("\n\n"):
        if not (found := re.match(r".* FDE .*\.\.(\w+)\n +LOC (.*)\n", entry)):
            continue
        rows = entry[found.end() :].splitlines()
        for row in [*rows, *rows[::-1]]:  # A remembered rule must not be used beyond either end.
            address, *cells = re.sub(r" \(\w+\)", "", row).split()
            cells = dict(zip(found[2].split(), cells, strict=True))
            register, _, offset = cells["CFA"].partition("+")
            if register in registers and cells["ra"] == "c-8" and address < found[1]:
                rule = table.rule_at(int(address, 16))
                assert rule[:2] == (Value(registers[register], int(offset)), word_at(CFA, -8))
                if cells.get("rbp", "").startswith("c-"):
                    assert rule.preserved[0] == word_at(CFA, int(cells["rbp"][1:]))
                compared += 1
    assert compared > 10_000


def test_a_damaged_unwind_table_gives_a_rule_or_none():
    content, labels = stories.library()
    code_end = labels["bare"] + labels["bare_called"] + 6
    tables = slice(code_end, code_end + 160)
    numbers = RuleTable(ARCHITECTURE.preserved, ARCHITECTURE.by_frame_pointer)
    found = set()
    for seed in range(600):
        dice = random.Random(seed)
        damaged = bytearray(content)
        part = tables if seed % 4 else slice(len(content))
        damaged[part] = mutated(content[part], dice)[: len(content[part])].ljust(160, b"\0")
        with suppress(Unavailable):
            table = table_of(damaged)
            offsets = range(labels["start"], code_end)
            found.update(numbers.number(table.rule_at(at) or rules.UNKNOWN) for at in offsets)
    assert len(found) > 10  # The damage has reached the rules.


def test_any_bytes_as_code_give_a_rule_that_the_walk_can_hold():
    real = stories.METHOD_CODE + stories.INTERPRETER_ENTRY + bytes.fromhex("c9 5f 488be3 ffe7")
    numbers = RuleTable(ARCHITECTURE.preserved, ARCHITECTURE.by_frame_pointer)
    for seed in range(2000):
        dice = random.Random(seed)
        code = mutated(real, dice) if seed % 2 else dice.randbytes(60)
        layout = FrameLayout(*(dice.choice([-1, 0, 5, 48, 2**31 - 1, -(2**31)]) for _ in range(8)))
        offset = dice.randrange(len(code) + 2)
        stop = dice.choice(list(Stop))
        for rule in (
            hotspot_code.method_rule(layout, code, offset, stop),
            hotspot_code.stub_rule(layout, dice.choice(STUB_NAMES), code, offset, stop),
            Interpreter(code, layout.slot).rule_at(offset),
            tracing.rule_by_frame_pointer(code, offset, 24) or rules.UNKNOWN,
        ):
            assert numbers.registers[: numbers.number(rule) + 1].max() < REGISTERS
