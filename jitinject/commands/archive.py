"""Packs a recording with all that another machine needs to show the same names.

NAME/README, NAME/perf.jit.data, NAME/kallsyms
NAME/root/.debug/...     binaries and JIT files by build id, in the layout of perf's cache
NAME/root/...            binaries without a build id, and separate debug files, by path
"""

import os
import re
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from jitinject.codemap.binaries import layout, natives
from jitinject.codemap.binaries.build_ids import build_id_of
from jitinject.codemap.binaries.cache import Cache
from jitinject.codemap.binaries.natives import Binary
from jitinject.codemap.discovery import markers
from jitinject.codemap.discovery.catalog import Catalog
from jitinject.codemap.timeline.history import Timeline
from jitinject.formats.perfdata import features
from jitinject.formats.perfdata.opening import open_input
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.formats.perfdata.splice import Edits, splice
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.writer import Writer
from jitinject.rewriting.selecting.scan import select
from jitinject.rewriting.writing.binaries import BuildIds, hit_mappings
from jitinject.support.errors import Unavailable, explained
from jitinject.support.report import Kind, Notice, Notices, Progress
from jitinject.support.run import Run
from jitinject.support.source import Source
from jitinject.support.store.atomic import StagedFile
from jitinject.support.store.files import FileLayer, Files, layer_for_run
from jitinject.support.store.replacing import Output, check_output
from jitinject.support.store.scratch import scratch_files
from jitinject.support.store.tarball import Tarball

ROOT = PurePosixPath("root")
BY_ID = ROOT / ".debug"
DEBUG_FILES = PurePosixPath("usr/lib/debug")

KERNEL = b"[kernel.kallsyms]"

README = """\
A perf recording with the binaries and JIT code that it sampled. In this folder, run one of:

    perf report -i perf.jit.data --symfs "$PWD/root"{kernel}
    hotspot --sysroot "$PWD/root" --debugPaths "$PWD/root/.debug:$PWD/root/usr/lib/debug"{kernel} perf.jit.data
    jitinject flamegraph -i perf.jit.data --symfs root
"""  # noqa: E501


@dataclass(frozen=True)
class Archived:
    input: str
    output: str
    files: int
    """Binaries and JIT files."""
    size: int
    warnings: tuple[Notice, ...]


def archive(
    input: str, output: str, cache_dir: str | None, force: bool, progress: Progress, workers: int
) -> Archived:
    """Binaries that are gone from their place are taken from the cache, if it has them."""
    with explained(f"archiving {input} as {output}"), ExitStack() as cleanup:
        layer = layer_for_run(cleanup.enter_context(Files()))
        scratch = scratch_files(Path(output).parent, cleanup)
        notices = Notices()
        check_output(output, Output.ARCHIVE, [input])
        survey, _, access = open_input(input, Run(layer, scratch, notices, progress), force=force)
        _warn_if_not_injected(survey, notices)
        no_code = Timeline(Catalog(), survey.processes)
        selections = select(survey, no_code, progress, with_native=True, workers=workers)
        hit = natives.users_of(hit_mappings(selections, survey), survey.recording, True)

        staged = cleanup.enter_context(closing(StagedFile(Path(output), access)))
        ids = BuildIds(survey.recording)
        count = 0
        with closing(Tarball(staged.fd, Path(output).name)) as tar:
            found = natives.visit(hit, survey.recording, layer, notices, Cache(cache_dir))
            for count, binary in enumerate(found, 1):
                ids.add(binary.name, binary.build_id)
                _add_binary(tar, binary, layer)
                progress("Packing binaries", count, len(hit))
            tar.add(
                "perf.jit.data",
                _with_build_ids(survey, b"".join(ids.records()), scratch(), progress),
            )
            if kallsyms := _kallsyms(survey):
                _add_kallsyms(tar, kallsyms, survey)
            kernel = " --kallsyms kallsyms" if kallsyms else ""
            tar.add("README", README.format(kernel=kernel).encode())
        staged.commit()
        return Archived(input, output, count, os.fstat(staged.fd).st_size, notices.all())


def _warn_if_not_injected(survey: Survey, notices: Notices) -> None:
    announces = any(process.table.of(markers.is_marker) for process in survey.processes)
    if announces and not any(map(markers.injected_files, survey.processes)):
        detail = f"{survey.recording.name} announces dumps, but maps no JIT code"
        notices.add(Kind.NOT_INJECTED, detail, "Run jitinject on it, and archive the result.")


def _add_binary(tar: Tarball, binary: Binary, files: FileLayer) -> None:
    name, build_id, content = binary
    if len(build_id) < 2:
        if path := layout.tame(name):
            tar.add(ROOT / path, content)
        return
    folder = layout.entry_folder(name, build_id)
    tar.add(BY_ID / folder / layout.entry_name(name), content, same_as=build_id)
    tar.link(BY_ID / layout.link_path(build_id), layout.link_target(folder))
    debug_file = DEBUG_FILES / f"{layout.link_path(build_id)}.debug"
    with suppress(Unavailable), files.lend(files.find(f"/{debug_file}")) as symbols:
        if build_id_of(symbols) == build_id:
            tar.add(ROOT / debug_file, symbols, same_as=b"debug" + build_id)
            tar.add(BY_ID / folder / "debug", symbols, same_as=b"debug" + build_id)


def _add_kallsyms(tar: Tarball, kallsyms: bytes, survey: Survey) -> None:
    """Adds the kernel's symbols for `--kallsyms`, and again where perf's cache would have them."""
    tar.add("kallsyms", kallsyms, same_as=KERNEL)
    recording = survey.recording
    mappings = (one for one in survey.side_band if isinstance(one, Mapping))
    mapped = next((one.build_id for one in mappings if one.name.startswith(KERNEL)), b"")
    if build_id := mapped or features.build_ids(recording.features, recording.order).get(KERNEL):
        tar.add(BY_ID / KERNEL.decode() / build_id.hex() / "kallsyms", kallsyms, same_as=KERNEL)


def _with_build_ids(survey: Survey, build_ids: bytes, fd: int, progress: Progress) -> Source:
    """Returns a copy of the recording that lists these build ids.

    hotspot takes build ids from the recording's list alone.
    """
    writer = Writer(fd, survey.recording)
    writer.open()
    writer.write(splice(survey, Edits(), progress))
    writer.close(build_ids)
    return Source(survey.recording.name, writer.fd, os.fstat(writer.fd).st_size)


def _kallsyms(survey: Survey) -> bytes:
    """Returns the kernel's symbols from the recording, or else from this kernel if it made it."""
    if recorded := survey.recording.kernel_files.get("kcore_dir/kallsyms"):
        return recorded.read(0, recorded.size)
    maps_kernel = any(getattr(one, "start", 0) and one.pid == -1 for one in survey.side_band)
    with suppress(OSError):
        if maps_kernel and natives.recorded_here(survey.recording):
            symbols = Path("/proc/kallsyms").read_bytes()
            return symbols if re.search(rb"^0*[1-9a-f]", symbols, re.MULTILINE) else b""
    return b""
