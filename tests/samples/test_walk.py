"""The walk of many stacks together equals a plain walk of each, for any rules and any bytes."""

import random

import numpy as np
import pytest

from jitinject.machines import rules
from jitinject.machines.architecture import Lead
from jitinject.machines.rules import (
    CFA,
    IP,
    WORD,
    Contribution,
    Ending,
    Rule,
    RuleTable,
    Stop,
    Value,
    word_at,
)
from jitinject.machines.x86_64 import ARCHITECTURE
from jitinject.machines.x86_64.registers import FRAME_POINTER, PRESERVED, R13, RBP, REGISTERS, RSP
from jitinject.samples.unwinding import walking
from jitinject.samples.unwinding.copies import Copies

BOTTOM = 0x7000 - 80
"""A copy of ten words ends with its page."""
PLACES = 12
"""The addresses 1 to so many are code."""
BELOW = -1


class RandomCode:
    """Has a rule for each address of code and each way to have stopped there."""

    def __init__(self, dice):
        self.table = RuleTable(PRESERVED, FRAME_POINTER)
        places = [(address, stop) for address in range(1, PLACES + 1) for stop in Stop]
        self._rules = {place: random_rule(dice) for place in places}
        self._rules[1, Stop.INTERRUPTED] = rules.OUTERMOST

    def rule(self, address, stop):
        return self._rules.get((address, stop), rules.NO_CODE)

    def rules_at(self, addresses, samples, stops):
        found = map(self.rule, addresses.tolist(), stops.tolist())
        return np.array([self.table.number(rule) for rule in found], np.int64)

    def leads(self, returns, callees, samples):
        return np.full(len(returns), Lead.PERHAPS)


def random_rule(dice):
    def value():
        register = dice.choice([RSP, RSP, RBP, R13, CFA])
        return Value(register, dice.choice([-16, -8, 0, 3, 8, 16, 1 << 30]), dice.random() < 0.7)

    if dice.random() < 0.15:
        frameless = Rule(Value(RSP, WORD), rules.word_at(RSP))
        return dice.choice([rules.OUTERMOST, FRAME_POINTER, frameless, rules.UNKNOWN])
    return Rule(
        stack_pointer=value() if dice.random() < 0.15 else Value(RSP, WORD * dice.randrange(4)),
        return_address=value() if dice.random() < 0.15 else word_at(CFA, -WORD),
        preserved=tuple(dice.choice([value(), Value(one)]) for one in PRESERVED),
        method=value(),
        bytecode=value(),
        shows=dice.choice(
            [Contribution.ADDRESS, Contribution.INTERPRETED_METHOD, Contribution.NOTHING]
        ),
        caller=dice.choice(list(Stop)),
        or_frame_pointer=dice.random() < 0.3,
        is_agent_hook=dice.random() < 0.05,
    )


class PlainWalk:
    def __init__(self, copy, is_full, code):
        self.copy = copy
        self.is_full = is_full
        self.code = code

    def value(self, value, registers):
        """The value, and how far above the copy it lies."""
        address = registers[value.register] + value.offset
        if not value.loaded:
            return address, 0
        if address < BOTTOM or address % WORD:
            return 0, BELOW
        index = (address - BOTTOM) // WORD
        if index >= len(self.copy):
            return 0, WORD * (index + 1 - len(self.copy))
        return self.copy[index], 0

    def step(self, rule, registers, has_moved):
        """The caller's registers, or else why the stack ends."""
        if rule.ending:
            return rule.ending
        base, lacking = self.value(rule.stack_pointer, registers)
        with_base = [*registers[:CFA], base, 0]
        callers = with_base.copy()
        callers[RSP] = base
        for register, value in zip([IP, *PRESERVED], [rule[1], *rule.preserved], strict=False):
            found, excess = self.value(value, with_base)
            if excess != BELOW:
                callers[register] = found
        lacking = lacking or self.value(rule.return_address, with_base)[1]
        if self.is_full and 0 < lacking < walking.LARGEST_FRAME:
            return Ending.CUT
        if len(self.copy) == 10 and 0 < lacking < walking.LARGEST_FRAME:
            return Ending.UNTOUCHED_PAGE
        if lacking or base < registers[RSP] or (base == registers[RSP] and not has_moved):
            return Ending.UNKNOWN_CALLER
        if self.code.rule(callers[IP], rule.caller) == rules.NO_CODE:
            return Ending.UNKNOWN_CALLER
        return callers

    def walk(self, registers):
        frames = []
        stop = Stop.INTERRUPTED
        has_moved = True
        in_hook = is_in_chain = False
        for depth in range(walking.DEEPEST):
            rule = self.code.rule(registers[IP], stop)
            in_hook |= rule.is_agent_hook
            if rule.shows == Contribution.INTERPRETED_METHOD:
                method, excess = self.value(rule.method, registers)
                if excess <= 0 or not depth:
                    frames.append((registers[IP], method, self.value(rule.bytecode, registers)[0]))
            elif rule.shows == Contribution.ADDRESS or not depth:
                frames.append((registers[IP], 0, 0))
            if is_in_chain and rule == FRAME_POINTER and not registers[RBP]:
                return frames, Ending.FINISHED, in_hook
            is_in_chain = rule == FRAME_POINTER
            callers = self.step(rule, registers, has_moved)
            if callers in (Ending.UNKNOWN_CALLER, Ending.UNTOUCHED_PAGE) and rule.or_frame_pointer:
                rule = FRAME_POINTER
                callers = self.step(rule, registers, has_moved)
            if isinstance(callers, Ending):
                return frames, callers, in_hook
            has_moved = callers[RSP] > registers[RSP]
            registers = callers
            stop = rule.caller
        return frames, Ending.CUT, in_hook


def random_word(dice):
    return dice.choice([dice.randint(0, PLACES)] * 5 + [BOTTOM + WORD * dice.randrange(-2, 30)])


@pytest.mark.parametrize("seed", range(8))
def test_the_walk_equals_its_plain_twin(seed, monkeypatch):
    monkeypatch.setattr(walking, "DEEPEST", 40)
    dice = random.Random(seed)
    code = RandomCode(dice)
    count = 300
    stacks = [[random_word(dice) for _ in range(dice.randrange(30))] for _ in range(count)]
    is_full = np.array([dice.random() < 0.5 for _ in stacks])
    registers = np.array([[random_word(dice) for _ in range(REGISTERS - IP)] for _ in stacks])
    registers[:, RSP] = BOTTOM
    registers[:, CFA:] = 0
    sizes = np.array([len(stack) for stack in stacks])
    words = np.array([word for stack in stacks for word in stack])
    firsts = np.cumsum(sizes) - sizes
    expected = [
        PlainWalk(stack, full, code).walk(own)
        for stack, full, own in zip(stacks, is_full, registers.tolist(), strict=True)
    ]

    copies = Copies(ARCHITECTURE, words, firsts, sizes, is_full, registers)
    stops = np.full(count, Stop.INTERRUPTED)
    numbers = code.rules_at(registers[:, IP], np.arange(count), stops)
    start = walking.Positions(np.arange(count), registers, stops, numbers)
    frames, endings, in_hook, *_ = walking.walk(copies, code, start)
    table = np.column_stack([frames.addresses, frames.methods, frames.bytecodes])
    for sample in range(count):
        own = list(map(tuple, table[frames.walks == sample].tolist()))
        assert (own, endings[sample], in_hook[sample]) == expected[sample]
    assert max(len(own) for own, *_ in expected) > 3 and len(set(endings.tolist())) >= 3
