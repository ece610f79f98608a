"""Declares what the listener tells, to all who follow a recording as it is made."""

from jitinject.formats.perfdata.live.records import Change, LiveSample


class Observer:
    """Samples and changes come in order of time, except for a few milliseconds."""

    pace = 0.01
    """Seconds that may pass before it hears of them."""

    def sampled(self, sample: LiveSample) -> None:
        """Is told of each sample."""

    def changed(self, change: Change) -> None:
        """Is told of each mapping, fork, exec and exit."""

    def caught_up(self, now: float) -> None:
        """Is called after each batch, even an empty one, with the monotonic clock."""

    def finish(self) -> None:
        """Is called after the last batch."""
