"""Names the functions in a heap, and finds the lines of their scripts."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jitinject.runtimes.origins import Origins
from jitinject.runtimes.v8.compiled_scripts import CompiledScript
from jitinject.runtimes.v8.heap.objects import TAG, WORD, Gone, Heap, Seal, small
from jitinject.runtimes.v8.log import LONGEST_NAME
from jitinject.runtimes.v8.script_text import ScriptText, as_utf8

MOST_NAMED_VARIABLES = 74
"""The names of more are in a table of their own."""
MOST_REMEMBERED = 100_000
MOST_SCRIPTS = 10_000
SCRIPT_NUMBER = 8
DATA = 1
"""The word of a `SharedFunctionInfo` that leads to its bytecode."""


class Script(NamedTuple):
    compiled: CompiledScript
    first_line: int
    first_column: int
    """Both count from 0."""
    seal: Seal


class Function(NamedTuple):
    name: bytes
    """The stable one."""
    script: Script
    start: int
    seal: Seal

    def line_at(self, offset: int) -> tuple[bytes, int]:
        """Takes an offset in the script's text, or -1 for none."""
        compiled, first_line, *_ = self.script
        return compiled.line_at(self.start if offset < 0 else offset, first_line)


class Functions:
    """Its methods raise `Gone`, also if a pointer has changed while we followed it."""

    def __init__(self, heap: Heap, origins: Origins) -> None:
        self._heap = heap
        self._fields = heap.layout.fields
        self._origins = origins
        self._functions: dict[tuple[int, ...], Function] = {}
        self._scripts: dict[tuple[int, ...], Script] = {}
        self._by_content: dict[tuple[bytes, int], CompiledScript] = {}

    def shared_by(self, witnesses: Iterable[int]) -> Iterator[int]:
        """Yields the `SharedFunctionInfo` of each closure or feedback vector among these words."""
        for witness in witnesses:
            name, words = self._heap.any_object(witness, 5)
            for pointer in words[2:] if name == "FeedbackVector" else [words[self._fields.shared]]:
                if self._heap.any_object(pointer, 1)[0] == "SharedFunctionInfo":
                    yield pointer

    def bytecode_of(self, shared: int) -> int:
        pointer = self._heap.object(shared, "SharedFunctionInfo", 2)[DATA]
        name, words = self._heap.any_object(pointer, 3)
        if name == "Code":  # baseline
            name, words = self._heap.any_object(pointer := words[self._fields.deoptimization], 2)
        return words[1] if name == "InterpreterData" else pointer

    def named(self, shared: int) -> Function:
        known = self._functions.get(key := self._key_of(shared))
        if not known or not self._heap.is_intact(known.seal):
            if len(self._functions) > MOST_REMEMBERED:
                self._functions.clear()
            function = self._read(*key[:3])
            if self._key_of(shared) != key:
                raise Gone
            self._functions[key] = function
        return self._functions[key]

    def _key_of(self, shared: int) -> tuple[int, ...]:
        """Its address, scope and script, and the words with its number in that."""
        words = self._heap.object(shared, "SharedFunctionInfo", self._fields.script + 3)
        return shared, words[self._fields.scope], *words[self._fields.script :]

    def _read(self, shared: int, scope: int, script_pointer: int) -> Function:
        script = self._script(script_pointer)
        name, start = self._name_and_start(scope)
        assert script.compiled.text
        line, column = script.compiled.text.place(start)
        column += 1 + script.first_column * (line == 0)
        method = script.compiled.method(name, start, line + 1 + script.first_line, column)
        first, last = self._fields.scope, self._fields.script
        seal = self._heap.seal(shared - TAG + WORD * first, WORD * (last + 1 - first), script.seal)
        return Function(method, script, start, seal)

    def _name_and_start(self, scope: int) -> tuple[bytes, int]:
        """After its variables, a scope has its name, a slot, and for a function an inferred name.

        Its start follows these, or in newer versions stands before the variables.
        """
        heap, first = self._heap, self._heap.layout.first_variable
        head = heap.object(scope, "ScopeInfo", first)
        count = small(head[3])
        names = count if count <= MOST_NAMED_VARIABLES else 1
        place = scope - TAG + 8 * (first + names + count)
        own, _, inferred, after = slots = heap.words_at(place, 4)
        name = heap.text(own, LONGEST_NAME) or heap.text(inferred, LONGEST_NAME)
        start = head[4] if first > 4 else after if inferred & TAG else inferred
        if start & TAG or count < 0 or heap.words_at(place, 4) != slots:
            raise Gone
        return as_utf8(name), max(small(start), 0)

    def _script(self, pointer: int) -> Script:
        name, words = self._heap.any_object(pointer, 9)
        if name == "DebugInfo":  # as with coverage
            scripts = (one for one in words[1:] if self._heap.any_object(one)[0] == "Script")
            name, words = self._heap.any_object(pointer := next(scripts, 0), 9)
        if name != "Script":
            raise Gone
        _, source, url, first_line, first_column, *_, number = words
        if (key := (pointer, number)) not in self._scripts:
            if len(self._scripts) > MOST_SCRIPTS:
                self._scripts.clear()
                self._by_content.clear()
            own_name, units = self._heap.text(url, LONGEST_NAME), self._heap.text(source)
            if not units or self._heap.object(pointer, "Script", 3)[1:] != (source, url):
                raise Gone
            compiled = self._compiled(as_utf8(own_name), units)
            seal = self._heap.seal(pointer - TAG + WORD * SCRIPT_NUMBER, WORD)
            self._scripts[key] = Script(compiled, small(first_line), small(first_column), seal)
        return self._scripts[key]

    def _compiled(self, name: bytes, units: str) -> CompiledScript:
        """Each Worker has its own copy. Without a source map, only the starts of lines are kept."""
        if (key := (name, hash(units))) not in self._by_content:
            text = ScriptText(units)
            self._by_content[key] = CompiledScript.of(name, text, self._origins)
            if not self._by_content[key].traced:
                text.keep_only_lines()
        return self._by_content[key]
