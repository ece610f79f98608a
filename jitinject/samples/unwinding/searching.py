"""The last resort: searches a copied stack for the return address of a frame that has no rule.

A stack is full of return addresses that calls have left behind, so one counts only on proof:
- it follows a call that can lead to the frame's code;
- the walk from it reaches the outermost frame, and each of its first calls can lead to the next;
- and no other has as good a claim: no lower one, no direct call, and not its own caller.
"""

import numpy as np

from jitinject.machines.architecture import Lead
from jitinject.machines.rules import IP, WORD, Ending
from jitinject.samples.unwinding.copies import Copies
from jitinject.samples.unwinding.sampled_code import SampledCode
from jitinject.samples.unwinding.walking import Positions, WalkedFrames, Walks, walk
from jitinject.support.arrays import NEVER, Ints, Mask, heads, runs

SEARCHED_WORDS = 2048
MOST_CANDIDATES = 32
LINKS_CHECKED = 8
LOWEST_CODE = 1 << 16


def search(copies: Copies, code: SampledCode, stuck: Positions) -> tuple[Mask, WalkedFrames]:
    """Returns for which of the frames it has found the callers, and those."""
    owners, slots, leads = _candidates(copies, code, stuck)
    candidates, start = _starts(copies, code, stuck.where(owners), slots)
    owners, slots, leads = owners[candidates], slots[candidates], leads[candidates]
    walks = walk(copies, code, start)
    finished = np.flatnonzero(walks.endings == Ending.FINISHED)
    callers = _first_callers(walks)

    def lead(rows: Ints, depth: int, callees: Ints) -> Ints:
        """Of the call at that depth of each walk; -1 where the walk has ended."""
        found = np.full(len(rows), -1)
        own = np.flatnonzero(callers[rows, depth])
        found[own] = code.leads(callers[rows[own], depth], callees[own], start.samples[rows[own]])
        return found

    sound = finished
    for depth in range(1, LINKS_CHECKED):
        sound = sound[lead(sound, depth, callers[sound, depth - 1]) != Lead.ELSEWHERE]
    is_direct = leads == Lead.SURELY
    best = sound[np.lexsort((~is_direct[sound], owners[sound]))]
    best = best[heads(owners[best])]
    best = best[lead(best, 1, stuck.registers[owners[best], IP]) < leads[best]]

    # A direct call must be the only sound one, and in a recursion a lower call can be the true one.
    # Any other must have no direct or lower rival.
    slot_of_best = np.full(len(stuck.samples), NEVER)
    slot_of_best[owners[best]] = slots[best]
    is_other = slots != slot_of_best[owners]
    is_lower = (walks.endings == Ending.FINISHED) & (slots < slot_of_best[owners])
    lower = sound[is_lower[sound]]
    lower = lower[lead(lower, 1, stuck.registers[owners[lower], IP]) != Lead.SURELY]
    lower = lower[np.isin(lower, _passing(walks, slot_of_best[owners]))]
    rivals_of_direct = np.append(owners[sound][(is_direct & is_other)[sound]], owners[lower])
    has_rival = np.where(
        is_direct[best],
        np.isin(owners[best], rivals_of_direct),
        np.isin(owners[best], owners[is_direct | is_lower]),
    )
    chosen = np.zeros(len(owners), np.bool_)
    chosen[best[~has_rival]] = True
    frames = walks.frames.where(chosen[walks.frames.walks])
    is_found = np.zeros(len(stuck.samples), np.bool_)
    is_found[owners[chosen]] = True
    return is_found, frames._replace(walks=owners[frames.walks])


def _candidates(copies: Copies, code: SampledCode, stuck: Positions) -> tuple[Ints, Ints, Ints]:
    """The lowest words that follow a fitting call: their frame, their address, and the `Lead`."""
    bottoms = stuck.registers[:, copies.machine.stack_pointer] // WORD
    skipped = bottoms - copies.registers[stuck.samples, copies.machine.stack_pointer] // WORD
    counts = (copies.sizes[stuck.samples] - skipped).clip(0, SEARCHED_WORDS) * (skipped >= 0)
    owners = np.repeat(np.arange(len(counts)), counts)
    slots = WORD * runs(bottoms, counts)
    words = copies.load(stuck.samples[owners], slots)[0] & copies.address_mask
    rows = np.flatnonzero(words >= LOWEST_CODE)
    samples = stuck.samples[owners]
    rows = rows[code.is_code(words[rows], samples[rows])]

    # Whether a call leads here is dear to find out, so the words are asked about in turns.
    found = [rows[:0]]
    leads = np.zeros(len(words), np.int64)
    wanted = np.full(len(counts), MOST_CANDIDATES)
    while len(rows := rows[wanted[owners[rows]] > 0]):
        ranks = np.arange(len(rows)) - owners[rows].searchsorted(owners[rows])
        is_due = ranks < wanted[owners[rows]]
        due, rows = rows[is_due], rows[~is_due]
        leads[due] = code.leads(words[due], stuck.registers[owners[due], IP], samples[due])
        found.append(due[leads[due] >= Lead.PERHAPS])
        wanted -= np.bincount(owners[found[-1]], minlength=len(wanted))
    rows = np.sort(np.concatenate(found))
    return owners[rows], slots[rows], leads[rows]


def _starts(
    copies: Copies, code: SampledCode, frames: Positions, slots: Ints
) -> tuple[Ints, Positions]:
    """The callers that the `slots` would give, each with every likely frame pointer."""
    pointers = [frames.registers[:, copies.machine.frame_pointer]]
    for words_below in range(1, 1 + len(copies.machine.preserved)):  # where it may have saved it
        pointers.append(copies.load(frames.samples, slots - WORD * words_below)[0])
    table = np.column_stack(pointers)
    tops = (
        copies.registers[frames.samples, copies.machine.stack_pointer]
        + WORD * copies.sizes[frames.samples]
    )
    is_likely = (slots[:, None] < table) & (table < tops[:, None])
    is_likely[:, 0] = True
    candidates, columns = np.nonzero(is_likely)
    samples = frames.samples[candidates]
    registers = frames.registers[candidates]
    registers[:, copies.machine.frame_pointer] = table[candidates, columns]
    registers[:, IP] = copies.load(samples, slots[candidates])[0] & copies.address_mask
    registers[:, copies.machine.stack_pointer] = slots[candidates] + WORD
    stops = np.full(len(samples), copies.machine.by_frame_pointer.caller)
    numbers = code.rules_at(registers[:, IP], samples, stops)
    return candidates, Positions(samples, registers, stops, numbers)


def _passing(walks: Walks, slots: Ints) -> Ints:
    """Returns the walks that take a return address from their slot."""
    frames = walks.frames
    passing: Ints = frames.walks[frames.stack_pointers - WORD == slots[frames.walks]]
    return passing


def _first_callers(walks: Walks) -> Ints:
    """The addresses of each walk's first frames, or 0."""
    frames = walks.frames.where(walks.frames.depths < LINKS_CHECKED)
    addresses = np.zeros((len(walks.endings), LINKS_CHECKED), np.int64)
    addresses[frames.walks, frames.depths] = frames.addresses
    return addresses
