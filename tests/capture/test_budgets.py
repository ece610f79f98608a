"""The gears and the governor, against a kernel that runs so many threads."""

import pytest

from jitinject.capture.gears import BUDGET, SECOND, Gears
from jitinject.capture.governor import Governor
from jitinject.capture.options import Option
from jitinject.capture.pieces import Writing
from jitinject.formats.perfdata.live.records import Ended, LiveSample
from jitinject.support.errors import JitinjectError


class Switch:
    def __init__(self, number):
        self.ids = {number}
        self.is_on = False

    def switch(self, on):
        self.is_on = on


def gearbox():
    return Gears({rate: Switch(rate) for rate in (249, 31, 3, 1992)})


def run(gears, threads, start, end, ends_each=None):
    """Returns the samples' periods."""
    periods, time = [], start * SECOND
    next_end = time
    while time < end * SECOND:
        (rate,) = (rate for rate, clock in gears.clocks.items() if clock.is_on)
        time += SECOND // rate // threads
        periods.append(SECOND // rate)
        gears.sampled(LiveSample(time, 1, 1, rate, periods[-1], b""))
        while ends_each and next_end < time:
            gears.changed(Ended(next_end := next_end + ends_each, 1, 2))
    return periods


@pytest.mark.parametrize("threads", [1, 8, 64, 500])
def test_any_number_of_threads_stays_within_the_budget_and_gets_its_time(threads):
    gears = gearbox()
    periods = run(gears, threads, 1, 6)
    assert min(249 * threads, BUDGET / 12) <= len(periods) / 5 + 1 <= 1.1 * BUDGET
    assert sum(periods) / SECOND == pytest.approx(5 * threads, rel=0.01)
    run(gears, 1, 6, 8)
    assert gears.rate == 249


@pytest.mark.parametrize(("threads", "rate"), [(1, 1992), (4, 249)])
def test_short_threads_get_the_fast_gear_while_the_budget_allows(threads, rate):
    gears = gearbox()
    run(gears, threads, 1, 2, ends_each=2_000_000)
    assert gears.rate == rate
    run(gears, threads, 2, 4)
    assert gears.rate == 249


@pytest.mark.parametrize(
    ("rate", "sampled"), [(2000, (20_000, 20_000)), (20_000, (30_000, 40_000))]
)
def test_waits_are_sampled_up_to_their_budget(rate, sampled):
    governor = Governor(waits := Switch(1))
    count = 0
    for number in range(10 * rate):
        time = SECOND + number * SECOND // rate
        if waits.is_on:
            count += 1
            governor.sampled(LiveSample(time, 1, 1, 1, 1, b""))
        if number % (rate // 100) == 0:
            governor.caught_up(time / SECOND)
    assert sampled[0] <= count <= sampled[1]


def test_the_options_for_the_output_mean_what_they_mean_to_perf():
    def asked(**options):
        return Writing.asked_by([Option(f"--{k.replace('_', '-')}", v) for k, v in options.items()])

    assert asked(switch_output="2m").piece_seconds == 120
    assert asked(switch_output="2M").piece_bytes == 2 << 20
    assert asked(switch_output=None).is_in_pieces and not asked().is_stamped
    assert [asked(compression_level=one).level for one in (None, "0", "5")] == [1, 0, 5]
    with pytest.raises(JitinjectError, match="--max-size cannot be 5x"):
        asked(max_size="5x")
