"""Native code whose frames are hard to leave. Each function is stopped at its label `NAME_at`."""

import re

import numpy as np
import pytest

from fixtures.workloads import call
from jitinject.machines.expressions import evaluate
from tests.harness.builders import jvm as stories
from tests.samples.test_built_stacks import CALLER_UNKNOWN, unwound

LIBRARY = 0x5100_0000
SOURCE = """
        .macro function name
        .type \\name, @function
\\name:
        .endm
        .macro end name
        .size \\name, . - \\name
        .endm
        .macro caller name, callee          # It has a table, and one word besides its return.
function \\name
        .cfi_startproc
        push %rax
        .cfi_def_cfa_offset 16
        call \\callee
\\name\\()_at: pop %rax
        .cfi_def_cfa_offset 8
        ret
        .cfi_endproc
end \\name
        .endm

        .cfi_sections SECTION
function realigned                          # As OpenSSL: the CFA is the word at rsp+8, plus 8.
        .cfi_startproc
        .cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8
realigned_at: hlt
        .cfi_endproc
end realigned
function long_way                           # As OpenBLAS: no table, and the old rsp in rbx.
long_way_at: .fill 3000, 1, 0x90
        mov %rbx, %rsp
        pop %rbx
        ret
end long_way
function reloaded                           # No table, and the old rsp on the stack.
reloaded_at: mov 8(%rsp), %rsp
        pop %rbx
        ret
end reloaded
function endless                            # Nothing leads out of it.
        sub %rax, %rsp
endless_at: jmp endless_at
end endless
function recurs                             # It calls something, and then hands over to `endless`.
        .cfi_startproc
        push %rax
        .cfi_def_cfa_offset 16
        call *%rax
recurs_at: pop %rax
        .cfi_def_cfa_offset 8
        jmp endless
        .cfi_endproc
end recurs
function framed                             # Its caller is found by rbp, wherever it seems to be.
        .cfi_startproc
        .cfi_def_cfa %rbp, 16
        .cfi_offset %rbp, -16
        call *%rax
framed_at: hlt
        .cfi_endproc
end framed
        caller calls_recurs, recurs
        caller calls_endless, endless
        caller calls_other, long_way
        caller calls_any, *%rax
function thread                             # As musl: no table says that this is the outermost.
        syscall
        xor %ebp, %ebp
        pop %rdi
        call *%r9
thread_at: hlt
end thread
"""


@pytest.fixture(scope="module", params=[".eh_frame", ".debug_frame"])
def library(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("hard") / "libhard.so"
    source = SOURCE.replace("SECTION", request.param).encode()
    options = ["-shared", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,-e,0"]
    call("gcc", *options, "-x", "assembler", "-", "-o", path, input=source)
    labels = re.findall(r"(\w+) t (\w+)_at", call("nm", path).decode())
    call("objcopy", "--wildcard", "--strip-symbol=*_at", path)
    return path, {name: LIBRARY + int(offset, 16) for offset, name in labels}


@pytest.fixture
def at(jvm, library):
    jvm.map(LIBRARY, 0x2000, str(library[0]), pgoff=0)
    return library[1]


def called(stack, at, *names):
    for name in names:
        stack.jump(name, at[name]).words.append(stories.GARBAGE)
    return stack


def test_the_stack_pointer_is_found_wherever_it_is_kept(bench, jvm, at):
    stack = called(jvm.thread(), at, "calls_any").jump("realigned", at["realigned"])
    stack.words += [0, 0, stack.sp, 0]
    jvm.take(stack)
    stack = called(jvm.thread(), at, "calls_any", "reloaded")
    stack.words += [0, 0, stack.sp, 0]
    jvm.take(stack)
    stack = called(jvm.thread(), at, "calls_other", "long_way")
    stack.registers["bx"] = stack.sp
    stack.words += [0] * 9
    jvm.take(stack)
    assert unwound(bench, jvm) == jvm.expected


def test_a_return_address_is_searched_for_past_those_that_were_left_behind(bench, jvm, at):
    stack = called(jvm.thread(), at, "calls_any", "calls_endless").jump("endless", at["endless"])
    stack.words += [0, at["calls_other"], 0, at["calls_any"], 0, 0]
    jvm.take(stack)
    assert unwound(bench, jvm) == jvm.expected


def test_a_return_address_that_could_be_an_old_one_is_not_taken(bench, jvm, at):
    stack = called(jvm.thread(), at, "calls_any").jump("endless", at["endless"])
    stack.words += [0, at["calls_any"], 0]
    jvm.take(stack)
    assert unwound(bench, jvm) == [["endless", CALLER_UNKNOWN]]


def test_a_direct_call_far_up_a_recursion_does_not_hide_the_frames_between(bench, jvm, at):
    stack = called(jvm.thread(), at, "calls_recurs", "recurs", "calls_any")
    jvm.take(stack.jump("endless", at["endless"]))
    assert unwound(bench, jvm) == [["endless", CALLER_UNKNOWN]]


def test_an_old_return_address_that_skips_a_direct_call_is_no_rival(bench, jvm, at):
    stack = jvm.thread().jump("framed", at["framed"])
    stack.words.append(stack.registers["bp"])
    pointer, stack.registers["bp"] = stack.sp, 5
    stack = called(stack, at, "calls_endless").jump("endless", at["endless"])
    stack.words += [pointer, 0, at["framed"], pointer, 0]
    jvm.take(stack)
    assert unwound(bench, jvm) == jvm.expected


def test_the_start_of_a_thread_is_known_without_a_table(bench, jvm, at):
    stack = jvm.thread()
    stack.registers["ip"], stack.names = at["thread"], ["thread"]
    jvm.take(called(stack, at, "calls_any"))
    assert unwound(bench, jvm) == jvm.expected


def test_a_method_that_has_pushed_words_around_a_loop_keeps_its_caller(bench, jvm):
    loop = "55 4883ec20 50 50 90 75fd 58 58 4883c420 5d c3"  # push rax twice; loop; pop it twice
    start = jvm.method("Shop.search", bytes.fromhex(loop))
    stack = jvm.thread().compiled("main").jump("Shop.search", start + 7)
    stack.words += [stories.GARBAGE] * 7
    jvm.take(stack)
    assert unwound(bench, jvm) == jvm.expected


@pytest.mark.parametrize(
    ("expression", "results"),
    [
        ("7008 06 2308", [1108, 1208]),  # breg0 8; deref; plus_uconst 8
        ("7000 3f 1a 3b 2a 33 24", [8, 0]),  # (rax & 15 >= 11) << 3
        ("7000 0860 29 280400 31 2f0100 32", [1, 1]),  # rax == 96 ? 2 : 1
        ("7000 085c 29 280400 31 2f0100 32", [2, 1]),
        ("31 32 33 17 1c 1e 1f", [3, 3]),  # rot, minus, mul, neg
        ("0bf9ff 32 1b 19 9c 22", [53, 53]),  # abs(-7 / 2) + cfa
        ("2ffdff", []),  # a loop without an end
        ("13", []),
        ("ff", []),
    ],
)
def test_expressions(expression, results):
    found = evaluate(
        bytes.fromhex(expression),
        {0: np.array([92, 192])},
        np.array([50, 50]),
        lambda rows, addresses: addresses + 1000,
    )
    by_row = {row: value for rows, values in found for row, value in zip(rows, values, strict=True)}
    assert [by_row[row] for row in sorted(by_row)] == results
