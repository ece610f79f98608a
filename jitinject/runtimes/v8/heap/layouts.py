"""Where V8's objects have their fields.

Node exports many of these numbers, as symbols that begin with `v8dbg_`. The others are listed here
for each version. Fields are counted in words.
"""

import struct
from typing import NamedTuple

from jitinject.runtimes.reading import Loaded, Subject
from jitinject.runtimes.v8.switches import FOR_A_DUMP, V8_OF_NODE
from jitinject.support.errors import Unavailable

PREFIX = b"v8dbg_"
_VERSION = b"_ZN2v88internal7Version6m%s_E"
_BYTECODE_SIZES = b"_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
_REGISTERS = ("JSFunction", "InterpreterBytecodeArray", "InterpreterBytecodeOffset")
UNKNOWN = (
    "Only its native code will have names. "
    f"jitinject reads Node {', '.join(map(str, V8_OF_NODE))}, "
    f"without pointer compression. Start another with: node {' '.join(FOR_A_DUMP)}"
)


class WasmFields(NamedTuple):
    """Of a `WasmCode`, counted in 32 bits."""

    size: int
    function: int
    flags: int
    tier_bit: int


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
    regexp_kind: int = 3
    regexp_name: bytes = b"RegExp:%(pattern)s"
    wasm: WasmFields = WasmFields(8, 12, 4, 2)


_18 = Fields()
_20 = _18._replace(size_byte=56, wasm=WasmFields(6, 11, 20, 2))
_22 = _20._replace(shared=4, bytecode_positions=3, deoptimization=1, size_byte=52)
_24 = _22._replace(
    scope=3, script=5, flags_byte=52, size_byte=56, literals=3, owner=7,
    wasm=WasmFields(8, 14, 24, 2),
    regexp_name=b"RegExp.> src: '%(pattern)s' flags: '%(flags)s'",
)  # fmt: skip
_26 = _24._replace(
    flag_bits=2, regexp_kind=4, regexp_name=_24.regexp_name.replace(b">", b"<"),
    wasm=WasmFields(8, 14, 30, 3),
)  # fmt: skip
FIELDS = dict(zip(V8_OF_NODE.values(), (_18, _20, _22, _24, _26), strict=True))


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
    code_start: int
    """In Node 18, a `Code` lies so many bytes before its instructions. Later it points to them."""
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
    if (major, minor) not in FIELDS or exported("TaggedSize") != 8:
        raise Unavailable(UNKNOWN)
    fields = FIELDS[major, minor]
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
        code_start=exported("class_Code__instruction_start__uintptr_t") if fields is _18 else 0,
        first_variable=1 + exported("scopeinfo_idx_first_vars"),
        wasm_frame=exported("frametype_WasmFrame"),
        bytecode_sizes=subject.read(sizes.start, min(len(sizes), 3 * 256)),
    )
