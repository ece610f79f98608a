"""What has been released keeps working, and what it stored still opens.

Add to the tables here; never take from them.
"""

import inspect
import json
import shutil
import signal
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import elfgen
import jitinject
from fixtures import release
from jitinject.cli.commands import jitinject as main_command
from jitinject.support.report import Kind
from tests.harness.bench import COMMAND, contents
from tests.harness.builders.story import ARENA, PID, Story, write_files
from tests.harness.checks import cli
from tests.harness.judges import HOTSPOTS, PERFS, UNKNOWN, hotspot_samples, perf_samples

# `=` marks an option that takes a value, and is followed by its default.
REWRITING = "--dump= --elf-dir= --all --pack --methods --low-memory --max-errors= --strict"
CACHING = "--cache-dir= --cache-size=1GB"
TELLING = "--json -q/--quiet -v/--verbose"
OPTIONS = {
    "": f"-i/--input=perf.data -o/--output=perf.jit.data {REWRITING} --pid= -z/--compress "
    f"-b/--build-ids --buildid-all --cache {CACHING} {TELLING} -f/--force -j/--jit --version",
    "record": f"-o/--output=perf.data -p/--pid= -a/--all-cpus {REWRITING} --cache/--no-cache "
    f"--tidy --flamegraph= --wall --duration= {CACHING} {TELLING}",
    "flamegraph": "-i/--input=perf.data -o/--output=flamegraph.html --diff= --pid= -e/--event= "
    f"--frames= --time= --fail-above= --symfs= --dump= --cache-dir= {TELLING} -f/--force",
    "inspect": "--dump= --records --json -v/--verbose -f/--force",
    "archive": "-i/--input=perf.jit.data -o/--output=perf.jit.tar.gz --cache-dir= "
    f"{TELLING} -f/--force",
    "cache list": "--cache-dir= --json",
    "cache prune": CACHING,
    "cache clear": "--cache-dir=",
    "jvm-agent": "",
}

NOTICE = "kind count details advice"
PROCESS = "pid name dumps loads selected remaps_trimmed jit_samples named_samples"
REPORT = (
    "input output elf_dir elf_files elf_bytes samples jit_samples named_samples late_samples "
    "build_ids_added cache_dir cached_binaries processes warnings seconds"
)
LATER_IN_REPORT = "method_view longest_chain jit_stack_samples copied_stacks only_cached_binaries"
WARNINGS = (
    "no-marker already-injected not-injected unfinished-recording missing-dump foreign-dump "
    "ambiguous-dump unused-dump damaged-dump damaged-perf-map bad-lines estimated-clock "
    "unknown-clock missing-binary changed-binary not-cached unknown-pid untimed-waits "
    "not-switched-on not-kept no-kernel cut-stacks missing-callers no-frame-pointers "
    "inexact-lines lost-samples unnamed-code real-addresses no-inlined-frames bad-inlined-frames "
    "unused-source-map shortened-chains unfinished-stacks unnamed-interpreted virtual-threads "
    "agent-cost unused-log too-few-samples sleeping-threads many-switches unknown-waits "
    "unread-piece not-compressed not-sampled daemon"
)

# Arguments in their order; `=` marks one that may be left out, and `*` begins the keywords.
ARGUMENTS = {
    jitinject.inject: "input= output= * dumps= elf_dir= all_code= pack= pids= compress= build_ids= "
    "all_build_ids= cache= cache_dir= cache_size= max_errors= low_memory= force= files= progress= "
    "methods= workers=",
    jitinject.Files: "* recheck=",
    jitinject.Notice: NOTICE,
    jitinject.ProcessReport: PROCESS,
    jitinject.Report: f"{REPORT} {LATER_IN_REPORT.replace(' ', '= ')}=",
    elfgen.build: "functions target",
    elfgen.Function: "name size code= offset= lines= eh_frame= column=",
    elfgen.Lines: "offsets numbers files paths",
    elfgen.Target: "machine big_endian= bits=",
}
MACHINES = "X86=3 PPC=20 PPC64=21 S390=22 ARM=40 X86_64=62 AARCH64=183 RISCV=243"


def missing(wanted, found):
    return set(wanted.split()) - set(found)


@pytest.mark.parametrize("name", OPTIONS)
def test_a_command_has_its_options(name):
    command = main_command
    for word in name.split():
        command = command.commands[word]
    options = {flag: one for one in command.params for flag in one.opts + one.secondary_opts}
    for entry in OPTIONS[name].split():
        flags, takes_value, default = entry.partition("=")
        (option,) = {options[flag] for flag in flags.split("/")}
        assert (option.is_flag or option.count) != bool(takes_value), entry
        assert not default or option.default in (default, (default,)), entry
    assert main_command.context_settings["help_option_names"] == ["-h", "--help"]


def test_the_exported_names():
    assert not missing("Files JitinjectError Notice ProcessReport Report inject", jitinject.__all__)
    assert not missing("TEXT_OFFSET Function Lines Machine Target build", elfgen.__all__)
    assert all(
        hasattr(package, name) for package in (jitinject, elfgen) for name in package.__all__
    )
    assert not missing(MACHINES, (f"{one.name}={one.value}" for one in elfgen.Machine))
    assert not missing("close __enter__ __exit__", dir(jitinject.Files))
    assert not missing(WARNINGS, (kind.value for kind in Kind))
    assert issubclass(jitinject.JitinjectError, Exception)
    assert isinstance(jitinject.Report.exact, property)
    assert (elfgen.TEXT_OFFSET, type(jitinject.__version__)) == (64, str)


@pytest.mark.parametrize("function", ARGUMENTS, ids=lambda function: function.__name__)
def test_a_released_call_still_fits(function):
    """So a new argument needs a default, and comes after the old ones."""
    signature = inspect.signature(function)
    ordered, _, keywords = (part.split() for part in ARGUMENTS[function].partition("*"))
    in_order, names = [one.rstrip("=") for one in ordered], [one.rstrip("=") for one in keywords]
    assert list(signature.bind(*in_order).arguments) == in_order
    by_name = {name: name for name in in_order + names}
    assert signature.bind(**by_name).arguments == by_name
    signature.bind(*[one for one in ordered if not one.endswith("=")])


@contextmanager
def unpacked(archive):
    """What a release wrote, in a folder whose path is as long as the one that it was written to."""
    with tempfile.TemporaryDirectory(prefix="demo-", dir=release.FOLDER.parent) as name:
        assert len(name) == len(str(release.FOLDER))
        unpack(archive, name)
        for output in Path(name).glob("*.data"):
            output.write_bytes(output.read_bytes().replace(bytes(release.FOLDER), name.encode()))
        yield Path(name)


@pytest.fixture(params=sorted(release.RELEASES.iterdir()), ids=lambda path: path.name)
def stored(request):
    with unpacked(request.param) as folder:
        yield folder


@pytest.fixture
def version_2():
    with unpacked(release.RELEASES / "a65be3f.tar.gz") as folder:
        yield folder


@pytest.fixture
def version_3():
    with unpacked(release.RELEASES / "cdeba46.tar.gz") as folder:
        yield folder


def unpack(archive, folder):
    subprocess.run(["tar", "xf", archive, "--no-same-owner", "-C", folder], check=True)


def answer(folder, *words):
    return json.loads(cli(*words, "--json", cwd=folder).stdout)


def test_the_keys_and_options_of_the_rewrite(stored):
    report = answer(
        stored,
        *f"-j -f -v -q -i perf.data -o out --dump {PID}=jit-{PID}.dump --elf-dir elves --all "
        f"--pack --low-memory --max-errors 9 --pid {PID} -z -b --buildid-all --cache "
        "--cache-dir other --cache-size 1MiB".split(),
    )
    assert not missing(f"{REPORT} {LATER_IN_REPORT}", report)
    assert not missing(PROCESS, report["processes"][0])
    assert not missing(NOTICE, report["warnings"][0])
    assert (report["named_samples"], Path(report["elf_dir"]).name) == (3, "elves")


@pytest.mark.slow
def test_the_keys_and_options_of_the_flame_graph(stored):
    for name, line in (("base", 5), ("input", 7)):
        story = release.story()
        story.load("hot", ARENA + 0x4000, lines=[(0, line, "/app/hot.js")])
        for _ in range(100 * line):
            story.sample(ARENA + 0x4008, period=1)
        write_files(stored / name, story.files())
    words = f"-i input/perf.data --diff base/perf.data -o out.folded --pid {PID} --cache-dir cache"
    found = answer(stored, "flamegraph", "-q", "-v", "-f", "--dump", "input", *words.split())
    keys = "input base output event samples weight methods changes warnings base_warnings seconds"
    assert not missing(keys, found)
    (hot,) = (method for method in found["methods"] if method["name"] == "hot")
    assert not missing("name binary self_share total_share base_self_share lines", hot)
    assert not missing("file line self_share", hot["lines"][0])
    assert not missing("name binary self_share base_self_share", found["changes"][0])
    assert (found["input"], found["base"], found["samples"]) == (
        "input/perf.data", "base/perf.data", 704,
    )  # fmt: skip
    sums = [line.split()[-2:] for line in (stored / "out.folded").read_text().splitlines()]
    of_base, of_input = (sum(map(int, column)) for column in zip(*sums, strict=True))
    assert of_input == found["weight"] and abs(of_base - of_input) <= len(sums)


@pytest.mark.slow
def test_the_keys_and_the_exit_code_of_a_regression(tmp_path):
    for name, samples in (("base", 500), ("input", 1500)):
        story = Story()
        story.start()
        for number, count in enumerate((samples, 1000, 1000, 1000)):
            story.load(f"method{number}", ARENA + 0x1000 * number, lines=[(0, 7, "/app/a.js")])
            for _ in range(count):
                story.sample(ARENA + 0x1000 * number)
        write_files(tmp_path / name, story.files())
    words = "-i input/perf.data --diff base/perf.data --frames all --time 0, --fail-above 5 --json"
    found = json.loads(cli("flamegraph", *words.split(), code=3, cwd=tmp_path).stdout)
    assert not missing("inputs bases frames lines findings comparison waits idle_threads", found)
    assert not missing("blocked_share preempted_share", found["methods"][0])
    assert not missing("file line self_share", found["lines"][0])
    comparison = found["comparison"]
    keys = "frames scaled_by factor differences fail_above regressions smallest_visible"
    assert not missing(keys, comparison)
    for (grown,) in (comparison["differences"], comparison["regressions"]):
        assert not missing("name binary verdict measure points base_points ambiguous", grown)
        assert (grown["name"], grown["verdict"], grown["measure"]) == ("method0", "grew", "self")


@pytest.mark.slow
def test_the_keys_of_a_finding(tmp_path):
    story = Story()
    story.start()
    story.load("Builtin:Call", ARENA)
    story.load("JS:~cold /app/a.js:1:1", ARENA + 0x1000)
    for _ in range(1000):
        story.sample(ARENA + 0x1000, period=1_000_000)
    write_files(tmp_path, story.files())
    (finding,) = answer(tmp_path, "flamegraph")["findings"]
    assert not missing("kind text method seconds", finding)
    assert finding["kind"] == "never-optimized"


def test_the_keys_of_a_recordings_findings(stored):
    story = release.story()
    story.sample(ARENA + 0x8000)
    (stored / "perf.data").write_bytes(story.recording.as_file())
    found = answer(stored, "inspect")
    keys = "type path form compressed unfinished events clock samples jit_samples named_samples"
    assert not missing(f"{keys} processes unnamed hottest warnings", found)
    keys = "pid name runtime injected dumps not_found jit_samples named_samples"
    assert not missing(keys, found["processes"][0])
    assert not missing("pid start end samples cause remedy", found["unnamed"][0])
    assert not missing("pid name samples", found["hottest"][0])


def test_the_keys_of_a_dumps_findings(stored):
    story = release.story()
    story.move("second", ARENA + 0x2000)
    story.dumps[PID].close(story.stamp())
    (stored / "cut.dump").write_bytes(bytes(story.dumps[PID]) + b"\0")
    found = answer(stored, "inspect", "--records", "cut.dump")
    keys = "type path runtime pid machine version byte_order clock counts code_bytes"
    assert not missing(f"{keys} line_address_bias damage records", found)
    assert not missing("offset size what", found["damage"][0])
    records = {record["type"]: record for record in found["records"]}
    fields = {
        "code_load": "pid tid vma address code_size index name",
        "code_move": "pid tid vma old_address address code_size index",
        "debug_info": "address count entries",
        "unwinding_info": "tables_size eh_frame_hdr_size mapped_size",
        "close": "",
    }
    assert not missing(" ".join([*fields, "unknown"]), found["counts"])
    for kind, keys in fields.items():
        assert not missing(f"offset type id size time {keys}", records[kind])
    assert not missing("address line discriminator file", records["debug_info"]["entries"][0])


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (0, "--strict"),
        (0, "--version"),
        (1, "-i absent"),
        (1, "--strict -b"),
        (2, "--no-such-option"),
        (2, "--json -o -"),
        (1, "flamegraph -i absent"),
        (2, "flamegraph --json -o -"),
    ],
)
def test_the_exit_codes(stored, code, words):
    cli(*words.split(), code=code, cwd=stored)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_the_exit_code_after_a_signal(stored, number, code):
    """More is written to it than a pipe holds, so the command is reading when the signal comes."""
    story = release.story()
    for _ in range(4000):
        story.sample(ARENA)
    with subprocess.Popen(
        [*COMMAND, "-i", "-"],
        cwd=stored,
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as command:
        command.stdin.write(story.recording.as_pipe())
        command.stdin.flush()
        command.send_signal(number)
    assert command.returncode == code


def names(samples):
    return [sample.name for sample in samples]


@pytest.mark.parametrize("output", ["perf.jit.data", "packed.data"])
def test_a_stored_output_is_inspected_and_left_as_it_is(stored, output):
    found = answer(stored, "inspect", output)
    assert {method["name"] for method in found["hottest"]} == {"first", "second", "successor"}
    assert found["named_samples"] == found["jit_samples"] == 3
    report = jitinject.inject(stored / output, stored / "again")
    assert [notice.kind for notice in report.warnings] == ["already-injected"]
    assert (stored / "again").read_bytes() == (stored / output).read_bytes()


def test_a_stored_elf_folder_is_known_as_ours(stored):
    """A rewrite in the other layout clears the files that it no longer needs."""
    for output, pack in [("perf.jit.data", True), ("packed.data", False)]:
        before = set(contents(stored / f"{output}.elf"))
        jitinject.inject(stored / "perf.data", stored / output, pack=pack)
        after = set(contents(stored / f"{output}.elf"))
        assert before and after and not before & after


def test_a_stored_cache_is_listed_and_cleared(stored):
    listing = answer(stored, "cache", "list", "--cache-dir", "cache")
    (entry,) = listing["entries"]
    assert not missing("cache_dir size entries", listing)
    assert not missing("build_id path size used", entry)
    assert entry["path"] == str(release.LIBRARY)
    cli("cache", "prune", "--cache-dir", "cache", cwd=stored)
    assert answer(stored, "cache", "list", "--cache-dir", "cache") == listing
    cli("cache", "clear", "--cache-dir", "cache", cwd=stored)
    assert not any(contents(stored / "cache").values())


@pytest.mark.parametrize("perf", PERFS)
def test_a_stored_output_and_cache_make_a_new_archive(stored, perf):
    report = answer(stored, "archive", "--cache-dir", "cache", "-o", "new.tar.gz")
    assert not missing("input output files size warnings", report)
    shutil.rmtree(stored / "perf.jit.data.elf")
    assert UNKNOWN in names(perf_samples(stored / "perf.jit.data", perf))
    unpack(stored / "new.tar.gz", stored)
    shown = perf_samples(
        stored / "new/perf.jit.data", perf, options=["--symfs", stored / "new/root"]
    )
    assert names(shown) == release.NAMES


def test_a_stored_archive_is_opened(stored):
    with tarfile.open(stored / "perf.jit.tar.gz") as archive:
        assert "perf.jit/README" in archive.getnames()
    unpack(stored / "perf.jit.tar.gz", stored)
    recording, root = stored / "perf.jit/perf.jit.data", stored / "perf.jit/root"
    assert answer(stored, "inspect", recording)["processes"][0]["injected"]
    for perf in PERFS:
        assert names(perf_samples(recording, perf, options=["--symfs", root])) == release.NAMES
    shown = hotspot_samples(recording, HOTSPOTS[0], "--sysroot", root, "--debug", root / ".debug")
    assert names(shown) == release.NAMES


def folded_stacks(folder, *words):
    lines = cli("flamegraph", "-q", "-o", "-", *words, cwd=folder).stdout.decode().splitlines()
    return [line.rpartition(" ")[0].split(";")[1:] for line in lines]


@pytest.mark.slow
def test_a_stored_method_view_is_drawn_with_its_warnings(version_2):
    found = answer(version_2, "flamegraph", "-i", "methods.data")
    (line,) = found["methods"][0]["lines"]
    assert line.items() >= {"file": "I.java", "line": 4, "self_share": 1}.items()
    assert [warning["kind"] for warning in found["warnings"]] == ["missing-dump"]
    assert folded_stacks(version_2, "-i", "methods.data") == [["outer", "inner"]]


@pytest.mark.slow
def test_a_stored_archive_of_a_method_view_is_drawn(version_2):
    shutil.rmtree(version_2 / "methods.data.elf")
    unpack(version_2 / "methods.tar.gz", version_2)
    words = ["-i", "methods/perf.jit.data", "--cache-dir", "methods/root/.debug"]
    assert folded_stacks(version_2, *words) == [["outer", "inner"]]


@pytest.mark.slow
def test_a_stored_dump_of_the_agent_gives_names_and_lines(version_2):
    found = answer(version_2, "inspect", "--records", "agent.dump")
    assert found["damage"] == [] and found["counts"]["unknown"] == 0
    story = Story()
    story.recording.comm(1, found["pid"], "java")
    for load in (record for record in found["records"] if record.get("name") == "Hot.spin"):
        for offset in range(0, load["code_size"], 8):
            story.recording.sample(load["time"] + 1, found["pid"], load["address"] + offset)
    (version_2 / "perf.data").write_bytes(story.recording.as_file())
    drawn = answer(version_2, "flamegraph", "--dump", f"{found['pid']}=agent.dump")
    (spin,) = drawn["methods"]
    assert (spin["name"], spin["self_share"]) == ("Hot.spin", 1)
    assert ("Hot.java", 5) in [(line["file"], line["line"]) for line in spin["lines"]]


@pytest.mark.slow
def test_a_stored_method_view_has_its_waits(version_3):
    found = answer(version_3, "flamegraph", "-i", "waits/perf.jit.data", "--frames", "source")
    wait = found["waits"][0]
    assert (wait["name"], wait["file"], wait["line"]) == ("Shop.backOff", "Shop.java", 11)
    assert wait["seconds"] == pytest.approx(0.3, abs=0.001)
    assert (found["event"], sum(found["idle_threads"].values())) == ("wall-clock", 18)


@pytest.mark.slow
def test_a_stored_recording_with_copied_stacks_is_unwound_and_timed(version_3):
    """This holds without the JVM's binaries, which a later Debian no longer has."""

    def weights(recording):
        words = ["flamegraph", "-q", "-i", recording, "-o", "-"]
        lines = cli(*words, cwd=version_3 / "waits").stdout.decode().splitlines()
        rows = [line.rpartition(" ") for line in lines]
        in_price = sum(int(row[2]) for row in rows if row[0].endswith("Shop.main;Shop.price"))
        return in_price, sum(int(row[2]) for row in rows)

    in_price, whole = weights("perf.data")
    assert (in_price, whole) == weights("perf.jit.data")
    assert in_price > 0.25e9


@pytest.mark.slow
def test_a_stored_archive_is_drawn_with_symfs(version_3):
    shutil.rmtree(version_3 / "methods.data.elf")
    unpack(version_3 / "methods.tar.gz", version_3)
    words = ["-i", "methods/perf.jit.data", "--symfs", "methods/root"]
    assert folded_stacks(version_3, *words) == [["outer", "inner"]]


@pytest.mark.slow
def test_a_stored_recording_has_the_frames_that_were_read():
    """The innermost ones need no binaries."""
    with unpacked(release.RELEASES / "cc3cdb8.tar.gz") as folder:
        found = answer(folder / "read", "flamegraph", "-i", "perf.data")
    lines = [(Path(one["file"]).name, one["line"]) for one in found["lines"]]
    assert {("hot.js", 4), ("hot.py", 9)} <= set(lines[:3])
