"""Erlang and Elixir on the BEAM. Its thread ids are bogus, which is why we use none."""

import re

from jitinject.runtimes.runtime import Runtime

RUNTIME = Runtime(
    name="Erlang",
    switch="erl +JPperf true",
    traces=re.compile(rb"/beam\.smp\n"),
    names=re.compile(rb"^\$?global::", re.M),
    enable=lambda launch: launch.adding("ERL_AFLAGS", "+JPperf true"),
)
