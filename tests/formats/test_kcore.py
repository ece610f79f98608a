"""`perf record --kcore` writes a folder, whose kernel files perf needs beside the output too."""

import shutil
import struct
import tarfile

import pytest

from jitinject import JitinjectError, inject
from tests.harness.bench import contents
from tests.harness.builders.recording import MMAP
from tests.harness.builders.story import ARENA, write_files
from tests.harness.judges import perf_samples, run

TEXT = 0xFFFF_FFFF_8100_0000
KALLSYMS = b"%x T _text\n%x T recorded_kernel\n%x T _etext\n" % (TEXT, TEXT + 0x100, TEXT + 0x1000)
KERNEL = {
    "kcore_dir/kallsyms": KALLSYMS,
    "kcore_dir/modules": b"",
    "kcore_dir/kcore": b"the kernel's code",
    "kcore_dir__77/kallsyms": b"a guest's",
}


def in_the_kernel(recording):
    """Marks the last record as the kernel's."""
    record = recording.records[-1]
    recording.records[-1] = record[:4] + struct.pack("<H", 1) + record[6:]


@pytest.fixture
def recorded(bench, story):
    story.recording.mmap(
        story.tick(), -1, TEXT, 0x1000, "[kernel.kallsyms]_text", pgoff=TEXT, old=True
    )
    assert story.recording.records[-1][0] == MMAP
    in_the_kernel(story.recording)
    story.load("method", ARENA)
    story.sample(ARENA, "method")
    story.sample(TEXT + 0x108, "recorded_kernel")
    in_the_kernel(story.recording)
    files = story.files()
    write_files(bench.input, {"data": files.pop("perf.data"), **KERNEL})
    write_files(bench.folder, files)
    return story


def kernel_files(folder):
    return {name: data for name, data in contents(folder).items() if "/" in name}


def test_perf_names_the_recorded_kernel_and_the_jit_code(bench, recorded, perf):
    assert bench.inject().exact
    assert bench.names(perf=perf) == recorded.expected
    assert kernel_files(bench.output) == KERNEL
    assert not (bench.output / "kcore_dir").stat().st_mode & 0o077
    alone = perf_samples(shutil.copy(bench.output / "data", bench.folder / "alone"), perf)
    assert alone[1].name != "recorded_kernel"


def test_the_folder_is_the_one_that_perf_inject_writes(bench, recorded):
    bench.inject()
    run("perf", "inject", "-i", bench.input, "-o", bench.folder / "theirs")
    assert contents(bench.output).keys() == contents(bench.folder / "theirs").keys()


def test_files_and_folders_take_each_others_place(bench, recorded):
    plain = shutil.copy(bench.input / "data", bench.folder / "plain.data")
    for source in (plain, bench.input, bench.input, plain):
        inject(source, bench.output)
        assert bench.output.is_dir() == (source == bench.input)
        assert bench.names()[0] == "method"
        assert not list(bench.folder.glob(".*"))


def test_a_failed_run_leaves_the_earlier_folder(bench, recorded):
    def interrupt(step, done, total):
        if step == "Writing ELF files":
            raise KeyboardInterrupt

    bench.inject()
    before = contents(bench.folder)
    with pytest.raises(KeyboardInterrupt):
        bench.inject(progress=interrupt)
    assert contents(bench.folder) == before


@pytest.mark.parametrize("name", ["notes", "kcore_dir/notes"])
def test_a_folder_that_holds_anything_else_is_not_replaced(bench, recorded, name):
    bench.inject()
    (bench.output / name).write_text("mine")
    before = contents(bench.folder)
    with pytest.raises(JitinjectError, match="not a regular file"):
        bench.inject()
    assert contents(bench.folder) == before


@pytest.mark.parametrize(
    ("source", "output"),
    [("perf.data/data", "perf.data"), ("perf.data", "perf.data/kcore_dir/kcore")],
)
def test_the_input_is_not_replaced(bench, recorded, source, output):
    before = contents(bench.folder)
    with pytest.raises(JitinjectError, match="would replace"):
        inject(bench.folder / source, bench.folder / output)
    assert contents(bench.folder) == before


def test_a_pipe_cannot_carry_them_and_says_so(bench, recorded):
    done = bench.command("-o", "-")
    assert (done.returncode, b"kcore_dir" in done.stderr) == (0, True)


def test_an_archive_has_the_recorded_kernels_symbols(bench, recorded):
    assert b"hotspot perf.jit.data/data" in bench.command().stderr
    assert bench.command("archive").returncode == 0
    with tarfile.open(bench.folder / "perf.jit.tar.gz") as archive:
        assert archive.extractfile("perf.jit/kallsyms").read() == KALLSYMS
