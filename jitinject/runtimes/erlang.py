"""Erlang and Elixir on the BEAM. Its thread ids are bogus, which is why we use none."""

import re

from jitinject.runtimes.runtime import Runtime


def stable_name(name: bytes) -> bytes:
    """The few instructions at a function's entry are a load of their own."""
    return name.removesuffix(b"-CodeInfoPrologue")


RUNTIME = Runtime(
    name="Erlang",
    switch="erl +JPperf true",
    traces=re.compile(rb"/beam\.smp\n"),
    names=re.compile(rb"^\$?global::"),
    stable_name=stable_name,
    misstates_machine=True,  # always x86-64
    enable=lambda launch: launch.adding("ERL_AFLAGS", "+JPperf true"),
)
