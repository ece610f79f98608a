"""What `--pack` costs in files and disk space."""

from elftools.elf.elffile import ELFFile

from tests.builders.story import ARENA, ARENA_SIZE
from tests.judges import elflint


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
