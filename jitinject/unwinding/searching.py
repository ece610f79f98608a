"""The last resort: searches a copied stack for the return address of a frame that has no rule.

A stack is full of return addresses that calls have left behind, so one counts only on proof:
- it follows a call that can lead to the frame's code;
- the walk from it reaches the outermost frame, and each call on the way can lead to the next;
- it is the lowest such address;
- and the frames just above it could not be the true caller instead, as they would be if it were
  left over from another of their calls.
"""

import numpy as np

from jitinject.arrays import Ints, Mask, heads, runs
from jitinject.unwinding.calls import Lead
from jitinject.unwinding.copies import Copies
from jitinject.unwinding.process_code import ProcessCode
from jitinject.unwinding.rules import RBP, RIP, RSP, WORD, Ending, Stop
from jitinject.unwinding.walking import Positions, WalkedFrames, Walks, walk

SEARCHED_WORDS = 2048
MOST_CANDIDATES = 6
SAVED_REGISTERS = 6
"""A function's own copy of the frame pointer is among so many words below its return address."""
LINKS_CHECKED = 4
LOWEST_CODE = 1 << 16


def search(copies: Copies, code: ProcessCode, stuck: Positions) -> tuple[Mask, WalkedFrames]:
    """Returns for which of the frames it has found the callers, and those."""
    owners, slots, leads = _candidates(copies, code, stuck)
    candidates, start = _starts(copies, code, stuck.where(owners), slots)
    owners, slots, leads = owners[candidates], slots[candidates], leads[candidates]
    walks = walk(copies, code, start)
    times = copies.times[start.samples]
    callers = _first_callers(walks)
    is_sound = walks.endings == Ending.FINISHED
    for depth in range(1, LINKS_CHECKED):
        rows = np.flatnonzero(is_sound & (callers[:, depth] != 0))
        links = code.leads(callers[rows, depth], callers[rows, depth - 1], times[rows])
        is_sound[rows[links == Lead.ELSEWHERE]] = False

    sound = np.flatnonzero(is_sound)
    lowest = sound[heads(owners[sound])]
    is_proven = np.ones(len(lowest), np.bool_)
    for depth in range(1, LINKS_CHECKED):
        rows = np.flatnonzero(callers[lowest, depth])
        own = lowest[rows]
        rivals = code.leads(callers[own, depth], stuck.registers[owners[own], RIP], times[own])
        is_rival = (rivals >= leads[own]) if depth == 1 else (rivals > leads[own])
        is_proven[rows[is_rival]] = False

    chosen = np.zeros(len(owners), np.bool_)
    chosen[lowest[is_proven]] = True
    frames = walks.frames.where(chosen[walks.frames.walks])
    is_found = np.zeros(len(stuck.samples), np.bool_)
    is_found[owners[chosen]] = True
    return is_found, frames._replace(walks=owners[frames.walks])


def _candidates(copies: Copies, code: ProcessCode, stuck: Positions) -> tuple[Ints, Ints, Ints]:
    """The lowest words that follow a fitting call: their frame, their address, and the `Lead`."""
    bottoms = stuck.registers[:, RSP] // WORD
    skipped = bottoms - copies.registers[stuck.samples, RSP] // WORD
    counts = (copies.sizes[stuck.samples] - skipped).clip(0, SEARCHED_WORDS) * (skipped >= 0)
    owners = np.repeat(np.arange(len(counts)), counts)
    slots = WORD * runs(bottoms, counts)
    words, _ = copies.load(stuck.samples[owners], slots)
    rows = np.flatnonzero((words >= LOWEST_CODE) & (abs(words - slots) > 1 << 20))
    times = copies.times[stuck.samples[owners]]
    rows = rows[code.is_code(words[rows], times[rows])]

    # Whether a call leads here is dear to find out, so the words are asked about in turns.
    found = [rows[:0]]
    leads = np.zeros(len(words), np.int64)
    wanted = np.full(len(counts), MOST_CANDIDATES)
    while len(rows := rows[wanted[owners[rows]] > 0]):
        ranks = np.arange(len(rows)) - owners[rows].searchsorted(owners[rows])
        is_due = ranks < wanted[owners[rows]]
        due, rows = rows[is_due], rows[~is_due]
        leads[due] = code.leads(words[due], stuck.registers[owners[due], RIP], times[due])
        found.append(due[leads[due] >= Lead.PERHAPS])
        wanted -= np.bincount(owners[found[-1]], minlength=len(wanted))
    rows = np.sort(np.concatenate(found))
    return owners[rows], slots[rows], leads[rows]


def _starts(
    copies: Copies, code: ProcessCode, frames: Positions, slots: Ints
) -> tuple[Ints, Positions]:
    """The callers that the `slots` would give, each with every likely frame pointer."""
    pointers = [frames.registers[:, RBP]]
    for words_below in range(1, 1 + SAVED_REGISTERS):
        pointers.append(copies.load(frames.samples, slots - WORD * words_below)[0])
    table = np.column_stack(pointers)
    tops = copies.registers[frames.samples, RSP] + WORD * copies.sizes[frames.samples]
    is_likely = (slots[:, None] < table) & (table < tops[:, None])
    is_likely[:, 0] = True
    candidates, columns = np.nonzero(is_likely)
    samples = frames.samples[candidates]
    registers = frames.registers[candidates]
    registers[:, RBP] = table[candidates, columns]
    registers[:, RIP] = copies.load(samples, slots[candidates])[0]
    registers[:, RSP] = slots[candidates] + WORD
    stops = np.full(len(samples), Stop.CALLED_OTHER)
    numbers = code.rules_at(registers[:, RIP], copies.times[samples], stops)
    return candidates, Positions(samples, registers, stops, numbers)


def _first_callers(walks: Walks) -> Ints:
    """The addresses of each walk's first frames, or 0."""
    frames = walks.frames.where(walks.frames.depths < LINKS_CHECKED)
    addresses = np.zeros((len(walks.endings), LINKS_CHECKED), np.int64)
    addresses[frames.walks, frames.depths] = frames.addresses
    return addresses
