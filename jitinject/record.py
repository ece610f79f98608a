"""Records with perf, with jitdump switched on and the files of containers kept."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jitinject import runtimes
from jitinject.binaries import cache
from jitinject.capture import perf
from jitinject.capture.keeper import POLL, Keeper, executable_files
from jitinject.discovery.markers import is_dump_path
from jitinject.errors import JitinjectError, explained
from jitinject.runtimes.runtime import Launch
from jitinject.store.files import Files, layer_for_run

DUMP_DIR = Path("/tmp")
"""Every user and container has it."""


@dataclass(frozen=True)
class Recorded:
    exit_code: int
    recordings: dict[Path, Path]
    """What perf wrote, each with the name for its rewrite; several with `--switch-output`."""


def record(
    command: Sequence[str],
    output: Path,
    perf_options: Sequence[str],
    pids: Sequence[int],
    system_wide: bool,
    files: Files,
) -> Recorded:
    """Containers' files are held in `files`, which the rewrite must be given."""
    with explained("recording"):
        program = perf.find_perf()
        if command and not shutil.which(command[0]):
            raise JitinjectError(f"there is no command {command[0]}. Check its name and the PATH.")
        launch = _switched_on(command, perf_options, pids)
        words = [program, "record", *perf.default_options(program, perf_options, launch.call_graph)]
        words += ["-o", str(output), *["-a"] * system_wide]
        words += ["-p", ",".join(map(str, pids))] if pids else []
        words += [*perf_options, *(["--", *launch.command] if command else [])]

        before = _recordings(output)
        keeper = Keeper(layer_for_run(files), pids, everyone=system_wide)
        exit_code = perf.run(words, launch.environment, POLL, keeper.look)
        new = [path for path, state in _recordings(output).items() if before.get(path) != state]
    if not new:
        raise perf.why_nothing_was_recorded(system_wide)
    rewritten = output.name.removesuffix(".data") + ".jit.data"
    names = (rewritten + path.name.removeprefix(output.name) for path in new)
    return Recorded(exit_code, dict(zip(new, map(output.with_name, names), strict=True)))


def _switched_on(
    command: Sequence[str], perf_options: Sequence[str], pids: Sequence[int]
) -> Launch:
    call_graph = perf.value_of(perf_options, None, "--call-graph")
    launch = Launch(tuple(command), os.environ, DUMP_DIR, cache.home(), call_graph)
    launch.tools_dir.mkdir(0o700, parents=True, exist_ok=True)
    for pid in pids:
        if not os.path.exists(f"/proc/{pid}"):
            raise JitinjectError(f"there is no process {pid}. Check the pid.")
        mapped = executable_files(pid)
        has_dump = any(map(is_dump_path, mapped))
        if not has_dump and (running := runtimes.running_in(mapped)) and running.attach:
            running.attach(pid, launch)
    for runtime in runtimes.RUNTIMES if not pids else ():
        launch = runtime.enable(launch)
    return launch


def _recordings(output: Path) -> dict[Path, tuple[int, int]]:
    """The output and its time-stamped pieces, as far as they have content."""
    found = {}
    for name in sorted(os.listdir(output.parent)):
        if re.fullmatch(re.escape(output.name) + r"(\.\d{16})?", name):
            with suppress(FileNotFoundError):
                if (status := output.with_name(name).stat()).st_size:
                    found[output.with_name(name)] = status.st_ino, status.st_mtime_ns
    return found
