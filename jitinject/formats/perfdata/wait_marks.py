"""Tells waits from running time: which event holds them, and what each sample says of itself.

A timed wait is marked in the `misc` of its record's header, by two bits that neither the kernel nor
a viewer uses. Its time is when the wait began, and its period is how many nanoseconds it took.
"""

import struct
from enum import IntEnum

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.events import Event
from jitinject.formats.perfdata.fields import misc_of
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Ints

CONTEXT_SWITCHES = (1, 3)
"""The type and config of that software event."""
STATE_SHIFT = 8
STATE_MASK = 3


class State(IntEnum):
    """What a thread did for the period of a sample."""

    RUNNING = 0
    BLOCKED = 1
    """It waited for something: a lock, a timer, input."""
    PREEMPTED = 2
    """It could have run, and waited for a processor."""


def is_wait_event(event: Event, order: str) -> bool:
    """Whether the event samples every context switch."""
    period = struct.unpack_from(order + layouts.ATTRIBUTE_HEAD, event.attribute)[-1]
    return event.kind(order) == CONTEXT_SWITCHES and bool(period == 1)


def states_of(window: Window, records: Ints) -> Ints:
    """Returns the `State` of each of the samples `records`."""
    return misc_of(window, records) >> STATE_SHIFT & STATE_MASK
