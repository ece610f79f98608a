"""Erlang and Elixir on the BEAM. Its thread ids are bogus, which is why we use none."""

import re

from jitinject.runtimes.machinery import Machinery, Work
from jitinject.runtimes.runtime import Launch, Runtime
from jitinject.runtimes.trial import output_of, program_among
from jitinject.support.report import Kind

SWITCH = "+JPperf true"
PROGRAMS = ("erl", "erlc", "escript", "rebar3", "elixir", "iex", "mix", "gleam")
FLAG_VARIABLES = ("ERL_AFLAGS", "ERL_FLAGS", "ERL_ZFLAGS", "ELIXIR_ERL_OPTIONS")

_WITHOUT_JIT = re.compile(r"-emu_flavor\s+emu\b")


def enable(launch: Launch) -> Launch:
    """Sets the switch, except for an emulator without a JIT, which would refuse to start."""
    flags = [launch.environment.get(name, "") for name in FLAG_VARIABLES]
    flags += map(" ".join, launch.commands)
    if _WITHOUT_JIT.search(" ".join(flags)) or _refuses_switch(launch):
        return launch.warning(
            Kind.NOT_SWITCHED_ON,
            f"this Erlang runs without a JIT, and does not start with {SWITCH}",
            "Only its native code will have names. Use the JIT of OTP 24 or later.",
        )
    return launch.adding("ERL_AFLAGS", SWITCH)


def _refuses_switch(launch: Launch) -> bool:
    """Tries the switch. The emulator reads its flags in order, and exits at +V."""
    if launch.programs.isdisjoint(PROGRAMS):
        return False
    erl = program_among(launch, "erl") or "erl"
    plain = {**launch.environment, **dict.fromkeys(FLAG_VARIABLES, "")}
    refused = output_of([erl, "+JPperf", "map", "+V"], plain) is None
    return refused and output_of([erl, "+V"], plain) is not None


def stable_name(name: bytes) -> bytes:
    """Gives a function's name to the few instructions at its entry, which are a load too."""
    return name.removesuffix(b"-CodeInfoPrologue")


MACHINERY = Machinery(
    code=re.compile(r"^\$?global::"),
    collector=Work(re.compile(r"(erts_)?garbage_collect")),
    compiler=Work(re.compile(r"beamasm_|BeamModuleAssembler::")),
)

RUNTIME = Runtime(
    name="Erlang",
    switch="erl +JPperf true",
    traces=re.compile(rb"/beam\.smp\n"),
    names=re.compile(rb"^\$?global::"),
    stable_name=stable_name,
    misstates_machine=True,  # always x86-64
    enable=enable,
    machinery=MACHINERY,
)
