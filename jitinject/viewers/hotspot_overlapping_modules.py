"""hotspot 1.3, `PerfSymbolTable::module`: the code before a file's header loses its name.

To libdw a module begins at its ELF header, which overlaps the end of the code before it. Asked
about an address there, it may answer with the wrong module, and hotspot then leaves that address
without a name for good. It does accept any module with the right base. So where code with samples
ends this close to other code, their files all get the same content, and thereby the same base.

    memory     |--- a, hot ---|-- b --|      |-- c --|
    a.so    |hd|--- a --------|-- b --|                    mapped over a
    b.so    |hd|--- a --------|-- b --|                    mapped over b
    c.so                                  |hd|-- c --|
"""

import numpy as np

from elfgen import TEXT_OFFSET
from jitinject.arrays import Ints, Mask, heads

HOT = 1
"""Even one overlap disorders libdw's table, and can cost the code around it a name."""
LARGEST_GROUP = 16
WIDEST_MEMBER = 1 << 20


def neighbourhoods(starts: Ints, ends: Ints, hot: Mask, fixed: Mask) -> tuple[Ints, Ints]:
    """For code sorted by address: the first of each one's group, and the group's size.

    Only code that is `fixed`, and the sole owner of its addresses, can share a file.
    """
    before = np.append(0, np.maximum.accumulate(ends)[:-1])
    alone = (before <= starts) & (ends <= np.append(starts[1:], ends[-1:]))
    can_share = fixed & alone & (ends - starts <= WIDEST_MEMBER)
    at_risk_until = np.maximum.accumulate((ends + TEXT_OFFSET) * (hot & can_share))
    joins = np.append(False, (starts[1:] < at_risk_until[:-1]) & can_share[1:] & can_share[:-1])

    numbers = np.arange(len(starts))
    chain_starts = np.maximum.accumulate(numbers * ~joins)
    firsts = numbers - (numbers - chain_starts) % LARGEST_GROUP
    sizes = np.diff(heads(firsts), append=len(firsts))
    return firsts, np.repeat(sizes, sizes)
