""".NET. Its code lives in `/memfd:doublemapper`, and some stubs are in the perf map alone."""

import re

from jitinject.runtimes.runtime import Runtime

RUNTIME = Runtime(
    name=".NET",
    switch="DOTNET_PerfMapEnabled=1",
    traces=re.compile(rb"/libcoreclr\.so\n"),
    names=re.compile(rb"^stub |\[System\.Private\.CoreLib\]", re.M),
    # 1 is dump and map; a granularity of 2 names each stub instead of the block around it.
    enable=lambda launch: launch.setting(
        DOTNET_PerfMapEnabled="1", DOTNET_PerfMapStubGranularity="2"
    ),
)
