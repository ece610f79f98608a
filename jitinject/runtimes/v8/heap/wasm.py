"""Names WebAssembly, whose code is described by C++ objects outside the heap.

    frame ─► instance ─► module object ─► NativeModule ─► the module's bytes, with its names
                                               └─► a tree and a list of WasmCode

Nothing exported says where these pointers lie. So each word is tried, and counts if what it leads
to proves itself: the bytes by their magic number, and a WasmCode by pointing back.
"""

import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

from jitinject.formats.jitdump.growing import Load
from jitinject.formats.jitdump.text import on_one_line
from jitinject.runtimes.v8.heap.objects import WORD, Gone, Heap, is_pointer
from jitinject.runtimes.v8.log import LONGEST_NAME

MAGIC = b"\0asm"
TIERS = {1: b"liftoff", 2: b"turbofan"}
MODULE_WORDS, INSTANCE_WORDS = 160, 48
MOST_FUNCTIONS = 1 << 20
MOST_SECTIONS = 1000
MOST_MODULES = 1000
DEEPEST_TREE = 48
LARGEST = 64 << 20
"""Of a function's code, and of all names."""
CUSTOM_SECTION, FUNCTION_NAMES = 0, 1


class _Module(NamedTuple):
    address: int
    names: dict[int, bytes]
    starts: dict[int, int]
    """Of the code of each `WasmCode` in its list."""


class Wasm:
    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self._modules: dict[tuple[int, range], _Module] = {}

    def around(self, address: int, instance: int) -> Load:
        """Raises `Gone`."""
        module, fields = self._module_of(instance), self._heap.layout.fields.wasm
        for code in self._candidates(module, address):
            data = self._heap.read(code, 128).ljust(128, b"\0")
            owner, start = struct.unpack_from("=2Q", data)
            numbers = memoryview(data).cast("i")
            place, index = range(start, start + numbers[fields.size]), numbers[fields.function]
            tier = TIERS.get(numbers[fields.flags] >> fields.tier_bit & 3)
            if owner == module.address and address in place and tier and len(place) < LARGEST:
                is_function = not numbers[fields.flags] & 3
                name = module.names.get(index, b"wasm-function[%d]" % index)
                return Load(
                    place, b"JS:%s-%d-%s" % (name if is_function else b"wasm-to-js", index, tier)
                )
        raise Gone

    def _candidates(self, module: _Module, address: int) -> Iterator[int]:
        words = self._heap.words_at(module.address, MODULE_WORDS)
        for first, second, third, fourth in zip(*(words[n:] for n in range(4)), strict=False):
            if 0 < fourth < MOST_FUNCTIONS and min(first, second, third) >= MOST_FUNCTIONS:
                yield self._in_tree(first, address)  # its root, its two ends and its size
            is_list = MOST_FUNCTIONS < first < second <= third < first + WORD * MOST_FUNCTIONS
            if is_list and self._word(self._word(first)) == module.address:
                listed = self._heap.words_at(first, (second - first) // WORD)
                for code in set(listed) - module.starts.keys():
                    module.starts[code] = self._word(code + WORD)
                below = [one for one in listed if module.starts[one] <= address]
                yield max(below, key=module.starts.__getitem__, default=0)

    def _in_tree(self, node: int, address: int) -> int:
        found = 0
        for _ in range(DEEPEST_TREE):
            *_, left, right, start, code = self._heap.words_at(node, 6)
            node, found = (right, code) if start <= address else (left, found)
            if not node:
                break
        return found

    def _module_of(self, instance: int) -> _Module:
        heap = self._heap
        managed = heap.object(self._module_object(instance), "WasmModuleObject")[3]
        for shared in heap.words_at(heap.any_object(managed, 2)[1][1], 6):
            address = self._word(shared)
            for owned in heap.words_at(address, MODULE_WORDS) if address else ():
                start, size = heap.words_at(owned, 2) if owned >= MOST_FUNCTIONS else (0, 0)
                if 8 <= size < 1 << 31 and heap.read(start, len(MAGIC)) == MAGIC:
                    if (key := (address, range(start, start + size))) not in self._modules:
                        if len(self._modules) > MOST_MODULES:
                            self._modules.clear()
                        self._modules[key] = _Module(address, self._names_in(key[1]), {})
                    return self._modules[key]
        raise Gone

    def _module_object(self, instance: int) -> int:
        """A newer frame has the instance's trusted data, which points to the instance."""
        for _ in range(2):
            fields = filter(is_pointer, self._heap.any_object(instance, INSTANCE_WORDS)[1][1:])
            named = {self._heap.any_object(one, 1)[0]: one for one in reversed(list(fields))}
            instance = named.get("WasmInstanceObject", 0)
            if not instance or self._heap.layout.version < (12, 0):
                break
        return named.get("WasmModuleObject", 0)

    def _names_in(self, binary: range) -> dict[int, bytes]:
        at = binary.start + 8
        for _ in range(MOST_SECTIONS):
            head = io.BytesIO(self._heap.read(at, 16))
            kind, size = _number(head), _number(head)
            at += head.tell()
            if at + size > binary.stop or not head.tell():
                break
            if kind == CUSTOM_SECTION and head.read(5) == b"\4name":
                return function_names(self._heap.read(at + 5, min(max(size - 5, 0), LARGEST)))
            at += size
        return {}

    def _word(self, address: int) -> int:
        return self._heap.words_at(address, 1)[0]


def function_names(section: bytes) -> dict[int, bytes]:
    """Reads the section called `name`. Any bytes are one."""
    stream = io.BytesIO(section)
    while stream.tell() < len(section):
        kind, size = _number(stream), _number(stream)
        if kind == FUNCTION_NAMES:
            count = min(_number(stream), MOST_FUNCTIONS, len(section))
            pairs = [(_number(stream), stream.read(_number(stream))) for _ in range(count)]
            return {index: on_one_line(name[:LONGEST_NAME]) for index, name in pairs if name}
        stream.seek(size, io.SEEK_CUR)
    return {}


def _number(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 35, 7):
        byte = int.from_bytes(stream.read(1))
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number
