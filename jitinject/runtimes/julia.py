"""Julia, which writes its dump through LLVM."""

import re

from jitinject.runtimes.runtime import Runtime

RUNTIME = Runtime(
    name="Julia",
    switch="ENABLE_JITPROFILING=1",
    traces=re.compile(rb"/libjulia[^/\n]*\n"),
    names=re.compile(rb"^(julia|jfptr|japi\d|jlcapi)_", re.M),
    enable=lambda launch: launch.setting(ENABLE_JITPROFILING="1", JITDUMPDIR=str(launch.dump_dir)),
    adds_text_offset=True,
)
