"""From a rewritten recording to its profile."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from jitinject.errors import JitinjectError
from jitinject.perfdata.sideband import Mapping
from jitinject.perfdata.survey import Survey
from jitinject.report import Progress
from jitinject.stacks import samples
from jitinject.stacks.binaries import Binaries
from jitinject.stacks.frames import JitFiles, frames_of
from jitinject.stacks.origin import deepest_chain, origin_of
from jitinject.stacks.perf_script import Answer, Perf
from jitinject.stacks.profile import Frame, Numbering, Profile, Tallies, merged
from jitinject.stacks.side_band import read_side_band
from jitinject.stacks.stable_names import StableNames
from jitinject.store.files import FileLayer


def read_profile(
    survey: Survey,
    name: str,
    file: Path,
    perf_program: str,
    caches: Sequence[Path],
    files: FileLayer,
    folder: Path,
    progress: Progress,
    workers: int,
) -> Profile:
    """`file` holds the recording that the user knows as `name`; `folder` is ours to use."""
    if not survey.samples:
        raise _no_samples(name)
    mappings = [record for record in survey.side_band if isinstance(record, Mapping)]
    binaries = Binaries(folder / "binaries", survey.recording, mappings, files)
    jit_files = JitFiles(mappings, binaries)
    binaries.link_moved(jit_files.bases, Path(f"{file}.elf"))
    binaries.link_caches(caches)
    _require_some(jit_files.bases, binaries, name)

    perf, side_band = Perf(perf_program, binaries.folder), read_side_band(survey)
    if samples.has_plain_chains(survey, side_band):
        scratch = folder / "spots.data"
        counted = samples.count_chains(survey, side_band, perf, scratch, progress, workers)
    else:
        counted = samples.count_printed(survey, side_band, perf, file, progress)
    if not counted.tallies:
        raise _no_samples(name)

    frames = Numbering[Frame]()
    names = StableNames([answer for answer, _ in counted.spots])
    spots = [(names.applied(answer), is_return) for answer, is_return in counted.spots]
    frame_of_spot = frames.of(frames_of(spots, jit_files))
    stacks, places = merged(counted.take_stacks(frame_of_spot))
    parts = [part._replace(stack=places[part.stack]) for part in counted.tallies]
    return Profile(
        origin=origin_of(survey, name),
        frames=list(frames),
        stacks=stacks,
        threads=list(counted.threads.numbering),
        events=counted.events,
        tallies=Tallies.summed(parts),
        deepest=deepest_chain(survey.recording),
        lost=side_band.lost,
        lacks_inlined_frames=names.of_a_jvm,
        missing_files=list(map(os.fsdecode, jit_files.missing)),
        missing_binaries=_missing_binaries(spots, jit_files, binaries),
    )


def _missing_binaries(
    spots: Sequence[tuple[Answer, bool]], jit_files: JitFiles, binaries: Binaries
) -> list[str]:
    unnamed = {answer.binary for answer, _ in spots if not answer.symbol} - jit_files.bases.keys()
    paths = sorted(one for one in unnamed if one.startswith(b"/"))
    return [path.decode(errors="replace") for path in paths if not binaries.find(path)]


def _no_samples(name: str) -> JitinjectError:
    return JitinjectError(
        f"{name} has no samples. Record for longer, or more often with -F, while the program works."
    )


def _require_some(jit_files: Collection[bytes], binaries: Binaries, recording: str) -> None:
    if jit_files and not any(map(binaries.find, jit_files)):
        folder = os.fsdecode(os.path.dirname(next(iter(jit_files))))
        raise JitinjectError(
            f"the ELF files of {recording} are not in {folder}. "
            f"Put them into {recording}.elf, or give the recording that it was made from."
        )
