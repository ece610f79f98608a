"""hotspot 1.3, `PerfSymbolTable::registerElf`: a new mapping can cost it all of its modules.

When a mapping cuts an older one that begins in a loaded module, hotspot closes every module of the
process. The next samples open them again, and unpack the native debug files again. To libdw a
module includes the address behind its end, which is where the rest of the arena begins. So this
happens not only when an address is reused, but for most new code behind code that has been hit.

After that no module is loaded until the next sample, so mappings of one time cost it only once.
Code is therefore mapped ahead of its load, at as few times as the real reuse of addresses allows.

    loaded    a at 1    b at 2    c at 3    d at 7, over a, which is hit until 5    e at 8
    mapped    a, b and c at 1               d and e at 7
"""

from jitinject.support.arrays import Ints
from jitinject.support.arrays.stabbing import fewest_points


def common_times(times: Ints, last_needed: Ints) -> Ints:
    """For each of the ascending `times` one that is not later, but after its `last_needed`."""
    common = fewest_points(last_needed, times)
    return common[common.searchsorted(times, "right") - 1]
