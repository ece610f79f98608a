"""A made-up JVM with a native library, whose stacks are built call by call.

stack = jvm.thread().interpreted("main").compiled("price").native("leaf")
jvm.take(stack)
"""

import functools
import re
import tempfile
from pathlib import Path

from fixtures.workloads import call
from tests.harness.builders.dump import COMPILED_METHOD, INTERPRETER, STUB
from tests.harness.builders.recording import PLAIN, Event, Has
from tests.harness.builders.story import ARENA, PID, Story

LIBRARY_SOURCE = """
        .text
        .macro function name
        .type \\name, @function
\\name:
        .endm
function start
        .cfi_startproc
        .cfi_undefined rip
        call *%rax
        .set start_called, . - start
        hlt
        .cfi_endproc
        .size start, . - start
function leaf                   # It has no frame pointer, and uses rbp for its own ends.
        .cfi_startproc
        push %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset rbp, -16
        sub $32, %rsp
        .cfi_def_cfa_offset 48
        call *%rax
        .set leaf_called, . - leaf
        hlt
        .cfi_endproc
        .size leaf, . - leaf
function bare                   # It has no unwind table.
        push %rbp
        sub $32, %rsp
        call *%rax
        .set bare_called, . - bare
        add $32, %rsp
        pop %rbp
        ret
        .size bare, . - bare
"""
LIBRARY = 0x5000_0000
TOP = 0x7FFF_0000
METHODS, BYTECODE = 0x1000_0000, 0x2000_0000
NAMES = ("main", "handle", "price", "tax")
BYTECODE_SIZE = 40
LINES = {0: 1, 10: 2, 30: 3}
"""From an offset in the bytecode to the line, less ten times the method's number."""
GARBAGE = 0xBAD0

ALL_REGISTERS = 0xFF0FFF
REGISTER_NAMES = "ax bx cx dx si di bp sp ip flags cs ss r8 r9 r10 r11 r12 r13 r14 r15"
COPYING = Event(PLAIN | Has.CALLCHAIN | Has.REGS_USER | Has.STACK_USER, registers=ALL_REGISTERS)

FRAME_SIZE = 48
METHOD_CODE = bytes.fromhex("55 4883ec20 e800000000 7500 4883c420 5d c3 e800000000")
METHOD_CODE += bytes.fromhex("48bb0000000000000000 e900010000")
PUSHED, COMPLETE, CALLED, LEAVING, POPPING, RETURNING, DEOPT = 1, 5, 10, 12, 16, 17, 18
"""push rbp; sub rsp, 32; call; jne; add rsp, 32; pop rbp; ret; and the handler's call."""
CALL_STUB = (23, 33)
"""mov rbx, METHOD; jmp: the method calls these to reach the interpreter."""
INTERPRETER_ENTRY = bytes.fromhex("488b5308 0fb74a34 58 4c8d74ccf8 50 55 488bec 4155 6a00 53")
INTERPRETER_CODE = INTERPRETER_ENTRY.ljust(0x100, b"\x90")
INTERPRETING = ARENA + 0x80
BYTECODE_SLOT = -64


@functools.cache
def library():
    """The bytes of the library, and the value of each of its symbols."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "libnative.so")
        options = ["-shared", "-nostdlib", "-Wl,--build-id,-z,noseparate-code,-z,norelro"]
        call("gcc", *options, "-x", "assembler", "-", "-o", path, input=LIBRARY_SOURCE.encode())
        labels = re.findall(r"(\w+) [at] (\w+)", call("nm", path).decode())
        return path.read_bytes(), {name: int(offset, 16) for offset, name in labels}


def _after_call(function):
    symbols = library()[1]
    return LIBRARY + symbols[function] + symbols[f"{function}_called"]


class Jvm(Story):
    """Its class `Shop` has the methods `NAMES`, each both interpreted and compiled."""

    def __init__(self, folder, event=COPYING, *, build_id=b"", **how):
        """`folder` is where the recording says that the library is."""
        super().__init__(event, **how)
        self.dump = self.start()
        self.beside["libnative.so"] = library()[0]
        self.map(LIBRARY, 0x1000, f"{folder}/libnative.so", pgoff=0, build_id=build_id)
        self.code = {}
        self._generate("Interpreter", INTERPRETER_CODE, INTERPRETER, slot=BYTECODE_SLOT)
        self.list_methods("Shop")
        for name in NAMES:
            self._generate(
                f"Shop.{name}", METHOD_CODE, COMPILED_METHOD, level=4, size=FRAME_SIZE,
                complete_at=COMPLETE, stubs_at=DEOPT, deopt_at=DEOPT, slot=8,
            )  # fmt: skip

    def list_methods(self, owner):
        """A class that is listed later takes the addresses of the one before."""
        methods = []
        for number, name in enumerate(NAMES):
            lines = {start: 10 * number + line for start, line in LINES.items()}
            at = 0x100 * number
            methods.append((name, METHODS + at, BYTECODE + at, BYTECODE_SIZE, lines))
        self.dump.jvm_methods(self.stamp(), owner, f"{owner}.java", methods)

    def method(self, name, code):
        return self._generate(name, code, COMPILED_METHOD, size=FRAME_SIZE, complete_at=COMPLETE)

    def stub(self, name, code):
        return self._generate(name, bytes.fromhex(code), STUB)

    def _generate(self, name, code, kind, **layout):
        address = self.code[name] = ARENA + 0x100 * len(self.code)
        self.dump.jvm_frame(self.stamp(), address, kind, **layout)
        self.load(name, address, len(code), code=code)
        return address

    def thread(self):
        return Stack(self.code)

    def take(self, stack, *, words=None, room=2048, pid=PID, **how):
        """Samples the stack, of which only so many `words` may fit into the copy."""
        copy = stack.words[::-1]
        if words is not None:
            copy = copy[:words]
            room = 0
        values = stack.registers | {"sp": stack.sp}
        registers = [values.get(name, 0) for name in REGISTER_NAMES.split()]
        self.recording.sample(
            self.tick(), pid, values["ip"], stack=copy, room=room, registers=registers, chain=(),
            **how,
        )  # fmt: skip
        self.expected.append(stack.names[::-1])


class Stack:
    """Each call pushes a frame, as the real code would, and stops where that calls on."""

    def __init__(self, code):
        self._code = code
        self.top = TOP
        self.words = [0] * 130
        self.registers = {"ip": _after_call("start"), "bp": 0}
        self.names = ["start"]

    @property
    def sp(self):
        return self.top - 8 * len(self.words)

    def jump(self, name, address):
        """Calls code that has no frame, or none yet."""
        self.words.append(self.registers["ip"])
        self.registers["ip"] = address
        self.names.append(name)
        return self

    def native(self, name):
        return self.jump(name, _after_call(name))._fixed_frame()

    def compiled(self, name, at=CALLED):
        self.jump(f"Shop.{name}", self._code[f"Shop.{name}"] + at)
        if at in (PUSHED, POPPING):
            self.words.append(self.registers["bp"])
        elif COMPLETE <= at <= LEAVING:
            self._fixed_frame()
        return self

    def in_call_stub(self, name, at):
        """A compiled frame that has called a stub in its own code."""
        self.compiled(name)
        self.words.append(self.registers["ip"])
        self.registers["ip"] += at - CALLED
        return self

    def deoptimized(self, name):
        """A compiled frame whose callee will return to the handler."""
        self.compiled(name)
        self.words[-2] = self.registers["ip"]
        self.registers["ip"] += DEOPT - CALLED
        return self

    def interpreted(self, name, offset=0, owner="Shop"):
        callers_sp = self.sp
        self.words += [GARBAGE] * 3  # The local variables extend the caller's frame.
        self.jump(f"{owner}.{name}", INTERPRETING)
        self.words.append(self.registers["bp"])
        self.registers["bp"] = self.sp
        at = 0x100 * NAMES.index(name)
        self.words += [callers_sp, 0, METHODS + at, *[GARBAGE] * 4, BYTECODE + at + offset, 0]
        return self

    def entering(self, name):
        """The first instruction of an interpreted method."""
        self.registers |= {"r13": self.sp, "bx": METHODS + 0x100 * NAMES.index(name)}
        return self.jump(f"Shop.{name}", ARENA)

    def _fixed_frame(self):
        self.words += [self.registers["bp"], *[GARBAGE] * 4]
        self.registers["bp"] = GARBAGE
        return self
