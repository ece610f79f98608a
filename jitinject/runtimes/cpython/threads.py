"""Reads the frames that a thread has now.

Each call of the interpreter from C runs a *segment* of frames. It leaves a small structure on the C
stack, whose address is the segment's *anchor*, and tells which native frame runs it.

    C stack      main, eval ················· sorted, eval ········ hashlib
    frames                  <module>, report                 key, digest

The thread runs on while we read. Each page is copied at once, but the pointer to the innermost
frame is older than that. So a frame counts only if its caller is in fact waiting for it.
"""

import struct
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from jitinject.runtimes.cpython import layouts
from jitinject.runtimes.cpython.code_objects import PAGE, SHIMS, Code, CodeObjects
from jitinject.runtimes.cpython.layouts import OWNED_BY_C, OWNED_BY_THREAD, Layout
from jitinject.runtimes.cpython.line_tables import UNIT
from jitinject.runtimes.reading import Subject

DEEPEST = 20_000
MOST_THREADS = 20_000
MOST_INTERPRETERS = 1000
LARGEST_STACK = 1 << 30
HEAD = 104
"""No frame has a field that we read beyond this."""
ENTRY = bytes([OWNED_BY_C]) * HEAD
AT_ONE_PLACE = 4

_word = struct.Struct("=Q").unpack_from
_int = struct.Struct("=i").unpack_from


class Segment(NamedTuple):
    anchor: int
    frames: list[tuple[Code, int]]
    """From the outermost on, each with its line in the log."""
    addresses: list[int]
    """Of those frames."""


class Copy(NamedTuple):
    address: int
    page: bytes
    anchor: int
    """Of the innermost segment, before 3.12."""


class Threads:
    def __init__(self, subject: Subject, layout: Layout, runtime: int, codes: CodeObjects) -> None:
        self._read = subject.read
        self._layout = layout
        self._runtime = runtime
        self._codes = codes
        self._states: dict[int, list[int]] = {}
        """By pthread. A thread has a state for each interpreter that it is in."""
        self._first = 0
        self._pages: dict[int, bytes] = {}
        self.interpreters: list[int] = []

    def list_anew(self) -> None:
        layout = self._layout
        self._states = {}
        self._first = 0
        first = self._word(self._runtime + layout.interpreters)
        self.interpreters = list(
            islice(self._chain(first, layout.next_interpreter), MOST_INTERPRETERS)
        )
        heads = (self._word(one + layout.threads) for one in self.interpreters)
        states = (state for head in heads for state in self._chain(head, layout.next_thread))
        for state in islice(states, MOST_THREADS):  # The newest come first.
            self._first = self._word(state + layout.thread_id)
            self._states.setdefault(self._first, []).append(state)

    def owner_of(self, stack_pointer: int) -> tuple[int, int]:
        """Returns a pthread, and where its stack begins if that is known.

        A pthread lies at the top of its stack, except that the main thread's is above them all.
        """
        above = [one for one in self._states if 0 < one - stack_pointer < LARGEST_STACK]
        return (min(above), min(above)) if above else (self._first, 0)

    def segments(self, pthread: int) -> list[Segment]:
        """From the outermost on."""
        self._pages = {}
        found = [one for state in self._states.get(pthread, ()) for one in self._segments_of(state)]
        return sorted(found, key=lambda one: -one.anchor)

    def innermost_pages(self, pthread: int, count: int) -> list[Copy]:
        """Copies the page of the innermost frame again and again."""
        copies: list[Copy] = []
        for state in self._states.get(pthread, [])[:1] * (count // AT_ONE_PLACE):
            anchor, frame = self._current(state)
            address = frame - frame % PAGE
            pages = [self._read(address, PAGE + HEAD) for _ in range(AT_ONE_PLACE)]
            copies += (Copy(address, one.ljust(PAGE + HEAD, b"\0"), anchor) for one in pages)
        return copies

    def segment_in(self, copy: Copy, place: int, c_stack: range) -> Segment | None:
        """Returns the segment that ends with the frame at this place, if all of it is sound."""
        self._pages = {copy.address // PAGE: copy.page}
        found = self._with_own_anchors(copy.address + place, c_stack)
        if not found or found[-1].addresses[-1] != copy.address + place:
            return None
        return found[-1] if self._layout.minor > 11 else found[-1]._replace(anchor=copy.anchor)

    def _current(self, state: int) -> tuple[int, int]:
        """Returns the innermost `CFrame`, where there are such, and the innermost frame."""
        minor, current = self._layout.minor, self._word(state + self._layout.current)
        if minor == 10:
            return current, self._word(state + layouts.FRAME_OF_THREAD_310)
        if minor < 13:
            return current, self._word(current + layouts.FRAME_OF_C_FRAME[minor])
        return 0, current

    def _segments_of(self, state: int) -> list[Segment]:
        layout = self._layout
        current, frame = self._current(state)
        segments = self._with_own_anchors(frame)
        if layout.minor > 11:
            return segments
        anchors = []
        for _ in range(DEEPEST):
            if len(page := self._page(current)) < current % PAGE + HEAD:
                break
            anchors.append(current)
            current = _word(page, current % PAGE + layouts.PREVIOUS_C_FRAME[layout.minor])[0]
        pairs = zip(anchors[-2::-1], segments, strict=False)  # The last one is in the state.
        return [one._replace(anchor=anchor) for anchor, one in pairs]

    def _with_own_anchors(self, address: int, c_stack: range = range(0)) -> list[Segment]:
        """Before 3.12 they have none. It stops at the first frame that is not sound."""
        layout, codes, minor = self._layout, self._codes, self._layout.minor
        segments: list[Segment] = []
        frames: list[tuple[Code, int]] = []
        addresses: list[int] = []
        is_waiting, follower = False, 0
        for at, page, inside in reversed(self._frames_from(address, c_stack)):
            owner = page[inside + layout.owner] if minor > 10 else OWNED_BY_THREAD
            is_entry = minor == 10 or (minor == 11 and page[inside + layouts.IS_ENTRY_311])
            if owner >= OWNED_BY_C or is_entry:
                segments.append(Segment(at, frames := [], addresses := []))
                is_waiting, follower = True, 0
                if not is_entry:
                    continue
            is_misplaced = owner == OWNED_BY_THREAD and 0 < abs(at - follower) < PAGE
            code = codes.at(_word(page, inside + layout.code)[0] & ~3)
            if not code or not is_waiting or is_misplaced:
                break
            if minor == 10:
                offset: int | None = UNIT * _int(page, inside + layout.instruction)[0]
            else:
                offset = codes.offset_in(code, _word(page, inside + layout.instruction)[0])
            if offset is None:
                break
            if code.file not in SHIMS:
                frames.append((code, codes.line(code, offset)))
                addresses.append(at)
            if 10 < minor < 14:  # Later versions clear a frame that has returned.
                is_waiting = _int(page, inside + layouts.STACK_TOP)[0] >= 0
                follower = at + code.frame_size if owner == OWNED_BY_THREAD else follower
        return [one for one in segments if one.frames]

    def _frames_from(self, address: int, c_stack: range) -> list[tuple[int, bytes, int]]:
        """Returns each frame's address, page and place in that; nothing if the chain is torn.

        Given the C stack, it stops at the end of the segment, whose anchor may be gone by now.
        """
        found: list[tuple[int, bytes, int]] = []
        previous = self._layout.previous
        number, page = -1, b""
        for _ in range(DEEPEST):
            if not address:
                return found
            if address in c_stack:
                return [*found, (address, ENTRY, 0)]
            if address // PAGE != number:
                number, page = address // PAGE, self._page(address)
            if address % 8 or len(page) < (inside := address % PAGE) + HEAD:
                break
            found.append((address, page, inside))
            if c_stack and self._layout.minor == 11 and page[inside + layouts.IS_ENTRY_311]:
                return found
            address = _word(page, inside + previous)[0]
            if len(found) % 256 == 0 and any(address == one[0] for one in found[-256:]):
                break
        return []

    def _page(self, address: int) -> bytes:
        """With the head of a frame that begins at its end."""
        if (page := self._pages.get(number := address // PAGE)) is None:
            page = self._pages[number] = self._read(number * PAGE, PAGE + HEAD)
        return page.ljust(PAGE + HEAD, b"\0") if page else page

    def _chain(self, address: int, following: int) -> Iterator[int]:
        seen = set()
        while address and address not in seen:
            seen.add(address)
            yield address
            address = self._word(address + following)

    def _word(self, address: int) -> int:
        data = self._read(address, 8)
        return int(_word(data)[0]) if len(data) == 8 else 0
