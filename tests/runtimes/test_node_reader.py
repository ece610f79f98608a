"""The parts of the reader of Node, on a small heap that is built here."""

import random
import struct
from types import SimpleNamespace

import pytest

from jitinject.runtimes.v8.heap import positions
from jitinject.runtimes.v8.heap.objects import A_MOMENT, Gone, Heap
from jitinject.runtimes.v8.heap.wasm import function_names

BASE = 0x10000
MAP, ONE_BYTE, TWO_BYTES, JOINED, SLICED, THIN = 255, 8, 0, 9, 11, 13


class Memory:
    def __init__(self):
        self.data = bytearray()
        self.meta = self.add(BASE + 1, MAP << 32)
        self.heap = Heap(self.read, SimpleNamespace(types={MAP: "Map"}))

    def read(self, address, size):
        return bytes(self.data[address - BASE :][:size]) if address >= BASE else b""

    def add(self, *words, rest=b""):
        pointer = BASE + len(self.data) + 1
        self.data += struct.pack(f"={len(words)}Q", *words) + rest + bytes(-len(rest) % 8)
        return pointer

    def string(self, kind, length, *words, rest=b""):
        return self.add(self.add(self.meta, kind << 32), length << 32, *words, rest=rest)

    def set(self, pointer, place, word):
        struct.pack_into("=Q", self.data, pointer - 1 - BASE + 8 * place, word)


def test_each_kind_of_string():
    memory = Memory()
    narrow = memory.string(ONE_BYTE, 5, rest="größe".encode("latin-1"))
    wide = memory.string(TWO_BYTES, 3, rest="€😀".encode("utf-16-le"))
    joined = memory.string(JOINED, 8, narrow, memory.string(THIN, 3, wide))
    assert memory.heap.text(joined) == "größe€\ud83d\ude00"
    assert memory.heap.text(memory.string(SLICED, 3, joined, 3 << 32)) == "ße€"
    assert memory.heap.text(joined, longest=2) == "gr" and memory.heap.text(memory.meta) == ""


def test_a_string_that_the_collector_has_replaced_by_its_content():
    memory = Memory()
    content = memory.string(ONE_BYTE, 10, rest=b"/srv/ab.js")
    joined = memory.string(JOINED, 10, content, memory.string(ONE_BYTE, 0))
    memory.set(joined, 0, content - 1)
    assert memory.heap.text(joined) == "/srv/ab.js"


def test_a_string_that_holds_itself_is_given_up():
    memory = Memory()
    joined = memory.string(JOINED, 8, 0, 0)
    memory.set(joined, 2, joined)
    with pytest.raises(Gone):
        memory.heap.text(joined)


def test_code_is_not_believed_once_it_has_changed_or_long_after_it_was_seen():
    memory = Memory()
    heap, code = memory.heap, memory.add(1, 2)
    changed, unreadable = heap.seal(code - 1, 16), heap.seal(code + 7, 8)
    heap.round = 1
    assert heap.is_intact(changed)
    memory.set(code, 0, 3)
    del memory.data[-8:]
    heap.round = 2
    assert not heap.is_intact(changed) and heap.is_intact(unreadable)
    heap.round = A_MOMENT
    assert not heap.is_intact(unreadable)


def test_any_bytes_are_a_table():
    chance = random.Random(0)
    for _ in range(500):
        table, bytecode, sizes = (chance.randbytes(chance.randrange(40)) for _ in range(3))
        offsets = [offset for offset, _ in positions.positions(table, chance.choice([1, 2]))]
        assert offsets == sorted(offsets)
        assert all(at < len(bytecode) for at in positions.baseline_starts(table, bytecode, sizes))
        assert all(b"\n" not in name for name in function_names(b"\1" + table).values())


def test_the_same_bytes_with_another_owner_are_another_object():
    memory = Memory()
    heap, owner, code = memory.heap, memory.add(1), memory.add(2)
    seal = heap.seal(code - 1, 8, heap.seal(owner - 1, 8))
    memory.set(owner, 0, 3)
    heap.round = 1
    assert not heap.is_intact(seal)
