"""Names a regular expression's code. That does not know its pattern, but its caller does."""

from collections.abc import Sequence

from jitinject.formats.jitdump.text import on_one_line
from jitinject.runtimes.v8.heap.objects import Gone, Heap, Words, is_pointer, small
from jitinject.runtimes.v8.log import LONGEST_NAME
from jitinject.runtimes.v8.script_text import as_utf8

SEARCHED = 160
"""Words of the stack."""
WRAPPER = 3
"""The word of a `Code` by which Node 22 refers to it."""
FLAGS = {"d": 7, "g": 0, "i": 1, "l": 6, "m": 2, "s": 5, "u": 4, "v": 8, "y": 3}


def name_of(heap: Heap, code: int, words: Words, stack: Sequence[int]) -> bytes:
    """Raises `Gone` unless the stack has a regular expression with this code."""
    own = {code, words[WRAPPER]} if heap.layout.version >= (12, 0) else {code}
    for pointer in dict.fromkeys(filter(is_pointer, stack[:SEARCHED])):
        name, found = heap.any_object(pointer, 6)
        if name == "JSRegExp":
            data, source, flags = found[3:]
        elif name == "IrRegExpData":
            data, source, flags = pointer, *found[2:4]
        else:
            continue
        codes = heap.any_object(data, 10)[1]
        if not own.isdisjoint(codes):
            pattern = on_one_line(as_utf8(heap.text(source, LONGEST_NAME)))
            letters = "".join(one for one, bit in FLAGS.items() if small(flags) >> bit & 1)
            return heap.layout.fields.regexp_name % {
                b"pattern": pattern,
                b"flags": letters.encode(),
            }
    raise Gone
