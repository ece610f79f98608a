"""`jitinject flamegraph` as a user calls it: its files, its messages and its refusals."""

import json
import os
import resource
import shutil

import pytest

from fixtures.release import ROOT
from jitinject.commands.flamegraph import flamegraph
from jitinject.formats.perfdata.kept_warnings import MARK
from jitinject.formats.perfdata.processes import Processes
from jitinject.formats.perfdata.sideband import Comm
from jitinject.profile.metadata import title_of
from tests.harness.bench import contents
from tests.harness.builders.recording import PLAIN, Event, Has
from tests.harness.builders.shop import HOSTILE, Shop, fixed_shop, hostile_shop, shop
from tests.harness.builders.story import ARENA, OTHER, PID, Story, write_files
from tests.harness.judges import hotspot_names, need, run

pytestmark = pytest.mark.slow

MS = "000000"


@pytest.fixture(autouse=True)
def has_perf():
    need("perf")


def drawn(bench, *words, **how):
    done = bench.command("flamegraph", *words, **how)
    assert done.returncode == 0, done.stderr
    return done


def report(bench, *words):
    return json.loads(drawn(bench, "--json", *words).stdout)


def folded(bench, *words, **how):
    return sorted(drawn(bench, "-o", "-", *words, **how).stdout.decode().split("\n")[:-1])


def refusal(bench, *words, **how):
    before = contents(bench.folder)
    done = bench.command("flamegraph", *words, **how)
    (line,) = done.stderr.decode().splitlines()
    assert done.returncode == 1 and contents(bench.folder) == before
    return line


def test_a_raw_recording_leaves_only_its_page(bench):
    bench.write(shop())
    (temporary := bench.folder / "tmp").mkdir()
    before = contents(bench.folder)
    said = drawn(bench, env={**os.environ, "TMPDIR": str(temporary)}).stderr.decode().splitlines()
    assert contents(bench.folder).keys() - before.keys() == {"flamegraph.html"}
    assert said[1].split() == ["50.0%", "50.0%", "tax"]
    assert said[2].split() == ["tax.js:4", "40.0%", "tax.js:5", "10.0%"]
    assert said[-1].startswith("Wrote flamegraph.html from 900 samples of cpu-clock:ppp")


def test_json_has_the_hottest_methods_by_weight(bench):
    bench.write(shop())
    found = report(bench)
    assert (found["samples"], found["weight"], found["warnings"]) == (900, 10**9, [])
    shares = [
        (one["name"], round(one["self_share"], 9), round(one["total_share"], 9))
        for one in found["methods"]
    ]
    assert shares == [
        ("tax", 0.5, 0.5),
        ("log", 0.2, 0.2),
        ("copy", 0.1, 0.1),
        ("handle", 0.1, 0.7),
        ("walk", 0.1, 0.2),
    ]
    assert found["methods"][1]["lines"] == [
        {"file": "src/log.js", "line": 2, "self_share": 0.2, "text": None}
    ]


def test_only_ten_methods_are_listed(bench):
    story = Shop()
    for number in range(1, 13):
        story.run(f"f{number}:1", number)
    bench.write(story)
    assert [one["name"] for one in report(bench)["methods"]] == [f"f{n}" for n in range(12, 2, -1)]


def test_folded_stacks_go_to_a_file_or_a_pipe(bench):
    bench.write(shop())
    expected = [
        f"backup;copy 100{MS}",
        f"shop;main;handle 100{MS}",
        f"shop;main;handle;log 200{MS}",
        f"shop;main;handle;price;tax 400{MS}",
        f"worker;poll;walk;walk 100{MS}",
        f"worker;poll;walk;walk;walk;tax 100{MS}",
    ]
    drawn(bench, "-o", "out.folded")
    assert sorted((bench.folder / "out.folded").read_text().splitlines()) == expected
    assert folded(bench, "-i", "-", input=bench.input.read_bytes()) == expected


@pytest.mark.parametrize("rewritten", [False, True])
def test_pid_and_event_choose_samples(bench, rewritten):
    bench.inject(shop())
    recording = ["-i", bench.output if rewritten else bench.input]
    assert folded(bench, *recording, "--pid", OTHER) == [f"backup;copy 100{MS}"]
    assert folded(bench, *recording, "--event", "page-faults") == ["shop;main;grow 5"]
    assert report(bench, *recording, "--event", "cpu-clock")["event"] == "cpu-clock:ppp"
    assert "cpu-clock:ppp, page-faults" in refusal(bench, *recording, "--event", "cycles")
    assert "pid 7" in refusal(bench, *recording, "--pid", 7)


def test_a_diff_compares_shares_and_lists_what_has_gone(bench):
    write_files(bench.folder / "base", shop().files())
    bench.write(fixed_shop())
    found = report(bench, "--diff", "base/perf.data")
    changes = [(one["name"], one["base_self_share"], one["self_share"]) for one in found["changes"]]
    assert sorted(changes[:2]) == [("log", 0.2, 0.7), ("tax", 0.5, 0)]
    stacks = folded(bench, "--diff", "base/perf.data")
    assert f"shop;main;handle 50{MS} 50{MS}" in stacks
    assert f"shop;main;handle;price;tax 200{MS} 0" in stacks
    assert not any(
        "backup" in one for one in folded(bench, "--diff", "base/perf.data", "--pid", PID)
    )


def test_a_diff_needs_an_event_in_common(bench):
    bench.write(fixed_shop())
    base = shop()
    base.recording.name_events("cycles", "page-faults")
    write_files(bench.folder / "base", base.files())
    assert "same event" in refusal(bench, "--diff", "base/perf.data")
    base.recording.name_events("cpu-clock", "page-faults")
    write_files(bench.folder / "base", base.files())
    assert report(bench, "--diff", "base/perf.data")["methods"][0]["base_self_share"] == 0.2


def test_names_do_no_harm_in_folded_stacks_or_the_terminal(bench):
    bench.write(hostile_shop(bench.folder))
    frames = (
        "</script><img src=x onerror=alert(1)>;a:b \"c\" 'd' <!-- insert style -->;"
        "two lines (/x)    1f more;[31mred_12"
    )
    assert folded(bench) == [f"<b>: '\"_7;{frames} 3{MS}", f"shop;{frames} 1{MS}"]
    done = drawn(bench, "--json")
    assert json.loads(done.stdout)["methods"][0]["name"] == HOSTILE[-1]
    assert b"\x1b" not in done.stderr + done.stdout


def test_perf_is_needed_only_for_stacks_that_nothing_else_can_put_together(bench):
    without_perf = {"env": {**os.environ, "PATH": "/nowhere"}}
    bench.write(shop())
    assert folded(bench, **without_perf) == folded(bench)
    branching = Story(Event(PLAIN | Has.BRANCH_STACK))
    branching.start()
    branching.sample(ARENA)
    bench.write(branching)
    assert "perf is not on the PATH" in refusal(bench, **without_perf)


def test_without_samples_it_says_so(bench, story):
    bench.write(story)
    assert "perf.data has no samples" in refusal(bench)


@pytest.mark.parametrize("methods", [False, True])
def test_without_its_elf_folder_it_says_so(bench, methods):
    bench.inject(shop(), methods=methods)
    shutil.rmtree(bench.elf_dir)
    assert f"are not in {bench.elf_dir}" in refusal(bench, "-i", bench.output)


def test_it_does_not_replace_an_input(bench):
    bench.inject(shop())
    assert "would replace" in refusal(bench, "-o", "perf.data")
    assert "would replace" in refusal(bench, "--diff", "perf.jit.data", "-o", "perf.jit.data")


def test_a_full_disk_leaves_the_earlier_page(bench):
    bench.write(shop())
    drawn(bench)
    half = (bench.folder / "flamegraph.html").stat().st_size // 2
    said = refusal(bench, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (half,) * 2))
    assert "flamegraph.html" in said


@pytest.mark.parametrize("workers", [0, 1])
def test_an_interrupted_summary_leaves_no_output(bench, monkeypatch, workers):
    def interrupt(*_):
        raise KeyboardInterrupt

    bench.write(shop())
    before = contents(bench.folder)
    monkeypatch.setattr("jitinject.commands.flamegraph.waiters_of", interrupt)
    with pytest.raises(KeyboardInterrupt):
        flamegraph([str(bench.input)], str(bench.folder / "out.folded"), workers=workers)
    assert contents(bench.folder) == before


def test_an_elf_file_that_has_changed_gives_a_warning_and_no_wrong_name(bench):
    bench.inject(shop())
    first, second, *_ = bench.elf_files()
    shutil.copy(first, second)
    warnings = {
        one["kind"]: one["details"] for one in report(bench, "-i", bench.output)["warnings"]
    }
    assert warnings["missing-binary"] == [f"the ELF file {second} is gone or has changed"]


def test_a_binary_that_has_gone_is_warned_of_if_it_matters(bench):
    story = shop()
    for start, name, samples in ((0x1000, "/gone/libhot.so", 93), (0x2000, "/gone/libcold.so", 2)):
        story.map(start, 0x1000, name)
        for _ in range(samples):
            story.sample(start)
    bench.write(story)
    assert [one["details"] for one in report(bench)["warnings"]] == [
        ["9% of the samples are in /gone/libhot.so, which is gone or has changed"]
    ]


def with_a_missing_dump():
    story = shop()
    del story.beside[f"jit-{OTHER}.dump"]
    return story


@pytest.mark.parametrize("how", ["raw", "file", "compressed", "pipe", "twice"])
def test_the_rewrites_warnings_outlast_it(bench, how):
    bench.write(with_a_missing_dump())
    if how == "pipe":
        bench.output.write_bytes(bench.command("-o", "-").stdout)
    elif how == "twice":
        bench.command("-o", "first.data")
        bench.command("-i", "first.data")
    else:
        bench.inject(compress=how == "compressed")
    found = report(bench, "-i", bench.input if how == "raw" else bench.output)
    details = {one["kind"]: one["details"][0] for one in found["warnings"]}
    assert f"jit-{OTHER}.dump" in details.pop("missing-dump")
    assert details == {"unnamed-code": "11% of the samples are in JIT code that has no name"}


def test_viewers_do_not_see_the_kept_warnings(bench, perf):
    bench.inject(with_a_missing_dump())
    assert MARK in bench.output.read_bytes()
    assert b"# perf version : 6.1\n" in run(perf, "report", "--header-only", "-i", bench.output)
    assert len(hotspot_names(bench.output)) == 905
    bench.inject(shop())
    assert MARK not in bench.output.read_bytes()


def test_lost_records_and_cut_stacks_are_warned_of(bench):
    story = Story(Event())
    story.start()
    story.load("f", ARENA, inlined={0: [("g", "a", 1), ("f", "a", 2)]})
    for depth in (126, 127, 64, 1):
        story.sample(ARENA + 8, callers=[ARENA + 8] * (depth - 1))
    story.recording.side_band(2, story.recording.words(100, 3), story.tick(), PID)
    bench.write(story)
    assert [one["details"][0] for one in report(bench)["warnings"]] == [
        "perf lost 3 records",
        "25% of the stacks reach the kernel's limit of 127 frames",
    ]


def test_java_without_the_method_view_is_warned_of(bench):
    demo = ROOT / "fixtures" / "recordings" / "jvm" / "perf.data"
    bench.command("-i", demo)
    assert "no-inlined-frames" in [
        one["kind"] for one in report(bench, "-i", bench.output)["warnings"]
    ]


def test_the_page_is_as_private_as_its_recording(bench):
    bench.write(shop())
    for mode in (0o600, 0o644):
        bench.input.chmod(mode)
        drawn(bench, umask=0o022)
        assert (bench.folder / "flamegraph.html").stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("page", ["-", "perf.data", "nowhere/page.html"])
def test_record_refuses_a_bad_page_before_it_runs_the_command(bench, page):
    done = bench.command("record", "--flamegraph", page, "--", "touch", "ran")
    assert done.returncode and b"Traceback" not in done.stderr and not contents(bench.folder)


@pytest.mark.parametrize(
    ("words", "title"),
    [
        ("/bin/perf record -g -o a.data -- java -p lib", "java -p lib"),
        ("/bin/perf record -g --pid=7 -- sleep 5", "perf record -g --pid=7 -- sleep 5"),
        ("/bin/perf record -ga -- sleep 5", "perf record -ga -- sleep 5"),
        ("/bin/perf record -g java", "perf record -g java"),
        ("perf record --no-buildid --no-buildid-cache --pid=7,8 -- sleep 5", "java (pid 7)"),
        ("perf record --no-buildid --no-buildid-cache --all-cpus", "the whole system"),
        ("", ""),
    ],
)
def test_the_title_is_what_was_recorded(words, title):
    processes = Processes([Comm(0, 0, 7, b"java", False)], set(), {})
    assert title_of(words.split(), processes, is_by_record="--no-buildid" in words) == title


def test_every_command_reports_lost_records(bench):
    story = shop()
    story.recording.side_band(2, story.recording.words(100, 300), story.tick(), PID)
    bench.write(story)
    for words, code in ((["--strict"], 1), (["inspect"], 0), (["archive", "-i", "perf.data"], 0)):
        done = bench.command(*words)
        assert done.returncode == code and b"perf lost 300 records" in done.stderr
