"""Where V8's objects have their fields.

Node exports many of these numbers, as symbols that begin with `v8dbg_`. The others are listed here
for each version that was tried, and hold until the next. Fields are counted in words.
"""

import struct
from typing import NamedTuple

from jitinject.runtimes.reading import Loaded, Subject
from jitinject.support.errors import Unavailable

PREFIX = b"v8dbg_"
_VERSION = b"_ZN2v88internal7Version6m%s_E"
_BYTECODE_SIZES = b"_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
_REGISTERS = ("JSFunction", "InterpreterBytecodeArray", "InterpreterBytecodeOffset")
OLDEST, NEWEST = (10, 2), (14, 6)
UNKNOWN = (
    "Only its native code will have names. jitinject knows Node 18 to 26, without pointer "
    "compression. For another, start it with: node --perf-prof --interpreted-frames-native-stack"
)

# A frame's words, from its frame pointer:
CONTEXT, FUNCTION, BYTECODE, BYTECODE_OFFSET = -1, -2, -4, -5


class Fields(NamedTuple):
    shared: int = 3
    """Of a function: its `SharedFunctionInfo`, which all its closures have in common."""
    scope: int = 2
    script: int = 4
    """These two are in that."""
    bytecode_positions: int = 4
    deoptimization: int = 2
    """Of a `Code`. The table of positions follows it."""
    flags_byte: int = 48
    size_byte: int = 40
    literals: int = 2
    owner: int = 6
    """These two are slots of the deoptimization data. The inlinings follow the owner."""
    flag_bits: int = 1
    """In each row of a table of positions."""
    regexp_name: bytes = b"RegExp:%(pattern)s"


_WITH_FLAGS = b" src: '%(pattern)s' flags: '%(flags)s'"
FIELDS = {(10, 2): Fields()}
FIELDS[11, 3] = FIELDS[10, 2]._replace(size_byte=56)
FIELDS[12, 4] = FIELDS[11, 3]._replace(
    shared=4,
    bytecode_positions=3,
    deoptimization=1,
    size_byte=52
)
FIELDS[13, 6] = FIELDS[12, 4]._replace(
    scope=3,
    script=5,
    flags_byte=52,
    size_byte=56,
    literals=3,
    owner=7,
    regexp_name=b"RegExp.<" + _WITH_FLAGS,
)
FIELDS[14, 1] = FIELDS[13, 6]._replace(flag_bits=2)


class Registers(NamedTuple):
    function: int
    """On entry."""
    bytecode: int
    offset: int
    """These two are the interpreter's."""


class Layout(NamedTuple):
    version: tuple[int, int]
    fields: Fields
    registers: Registers
    types: dict[int, str]
    """The name of the class with each instance type."""
    baseline: int
    """A kind of code. Maglev's and TurboFan's follow it."""
    bytecode_start: int
    """In bytes."""
    first_variable: int
    """Of a `ScopeInfo`."""
    wasm_frame: int
    bytecode_sizes: bytes
    """For each of three scales; empty in a newer Node that was stripped."""


def layout_of(binary: Loaded, subject: Subject) -> Layout:
    """Raises `Unavailable`."""

    def number_at(place: range | None) -> int:
        if len(data := subject.read(place.start, 4) if place else b"") < 4:
            raise Unavailable("" if place else UNKNOWN)  # It has ended, or we may not read it.
        return int(struct.unpack("=i", data)[0])

    symbols = {name[len(PREFIX) :].decode(): at for name, at in binary.symbols(PREFIX).items()}

    def exported(name: str) -> int:
        return number_at(symbols.get(name))

    major, minor = (number_at(binary.symbol(_VERSION % one)) for one in (b"ajor", b"inor"))
    if not OLDEST <= (major, minor) <= NEWEST or exported("TaggedSize") != 8:
        raise Unavailable(UNKNOWN)
    fields = FIELDS[max(one for one in FIELDS if one <= (major, minor))]
    checked = {
        "class_JSFunction__shared__": 8 * fields.shared,
        "class_SharedFunctionInfo__name_or_scope_info__": 8 * fields.scope,
        "class_Code__flags__": fields.flags_byte,
        "class_Code__instruction_size__": fields.size_byte,
        "DeoptimizationDataInliningPositionsIndex": fields.owner + 1,
    }
    for start, expected in checked.items():
        if any(exported(name) != expected for name in symbols if name.startswith(start)):
            raise Unavailable(UNKNOWN)
    named = (name for name in symbols if name.startswith("type_"))
    sizes = binary.symbol(_BYTECODE_SIZES) or range(0)
    return Layout(
        version=(major, minor),
        fields=fields,
        registers=Registers._make(exported(f"{one}Register") for one in _REGISTERS),
        types={exported(name): name.split("_")[1] for name in named},
        baseline=exported("CodeKindBaseline"),
        bytecode_start=exported("class_BytecodeArray__data__uintptr_t"),
        first_variable=1 + exported("scopeinfo_idx_first_vars"),
        wasm_frame=exported("frametype_WasmFrame"),
        bytecode_sizes=subject.read(sizes.start, min(len(sizes), 3 * 256)),
    )
