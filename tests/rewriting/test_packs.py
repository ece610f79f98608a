"""What `--pack` costs in files and disk space."""

import pytest
from elftools.elf.elffile import ELFFile

from jitinject.rewriting.layouts.clusters import LARGEST_PACK, MOST_COPIES
from tests.harness.builders.story import ARENA, ARENA_SIZE
from tests.harness.judges import elflint, hotspot_names
from tests.harness.viewer import symbols_in


def test_the_gaps_of_a_pack_take_no_disk_space(bench, story, perf):
    places = [0, 0x180, 0x1280, ARENA_SIZE // 2, ARENA_SIZE - 0x100]
    for number, place in enumerate(places, 1):
        story.load(f"f{number}", ARENA + place, code=bytes([number]) * 0x100, unwinding=True)
        story.sample(ARENA + place + 0xFF, f"f{number}")
    assert bench.names(story, perf, pack=True) == story.expected

    (pack,) = bench.elf_files()
    assert bench.report.elf_bytes == pack.stat().st_size > ARENA_SIZE
    assert pack.stat().st_blocks * 512 < ARENA_SIZE / 10
    assert elflint(pack) == ""
    memory = bytearray(ARENA_SIZE)
    for number, place in enumerate(places, 1):
        memory[place : place + 0x100] = bytes([number]) * 0x100
    with pack.open("rb") as file:
        assert ELFFile(file).get_section_by_name(".text").data() == memory


def reusing(story, places, rounds):
    """A hundred methods that stay hot, and new code at the `places` among them in each round."""
    slots = range(ARENA, ARENA + 100 * 0x2000, 0x2000)
    for address in slots:
        story.load(f"hot{address:x}", address, 0x1000)
    for round in range(rounds):
        for place in places:
            story.load(f"new{place}-{round}", slots[place] + 0x1100)
        for place in places:
            story.sample(slots[place] + 0x1100, f"new{place}-{round}")
    for address in slots:
        story.sample(address, f"hot{address:x}")
    return story


@pytest.mark.parametrize(("places", "rounds"), [([40], 8), ([40], 100), ([0, 99], 100)])
def test_reuse_of_a_few_addresses_does_not_copy_all_code_each_time(bench, story, places, rounds):
    assert bench.names(reusing(story, places, rounds), pack=True) == story.expected
    functions = sum(len(symbols_in(pack)) for pack in bench.elf_files())
    loads = 100 + len(places) * rounds
    assert functions <= (3 if rounds < MOST_COPIES else MOST_COPIES) * loads
    assert len(bench.elf_files()) <= len(places) * rounds + 12


def test_small_savings_make_no_further_packs(bench, story):
    for name in "ab":
        story.load("stays" + name, ARENA + 0x1000 * ord(name))
        story.load(name, ARENA)
        story.sample(ARENA, name)
    story.sample(ARENA + 0x1000 * ord("a"), "staysa")
    assert bench.names(story, pack=True) == story.expected
    assert len(bench.elf_files()) == 2


def test_no_pack_begins_so_near_another_that_hotspot_mixes_them_up(bench, story):
    border = ARENA + LARGEST_PACK
    story.map(border - 0x1000, 0x2000)
    for name, start in [("across", border - 0x80), ("above", border + 0x400)]:
        story.load(name, start)
        story.sample(start, name)
        story.sample(start + 0xF0, name)
    bench.inject(story, pack=True)
    assert hotspot_names(bench.output) == story.expected
