"""What `jitinject record` does once perf has ended: it rewrites, draws and advises."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from jitinject.cli import flamegraph, terminal
from jitinject.cli.rewrite import RewriteOptions, rewrite
from jitinject.support.errors import JitinjectError

if TYPE_CHECKING:
    from jitinject.capture.leftovers import Leftover
    from jitinject.support.report import Notice

FOLDERS_LISTED = 3


@dataclass(frozen=True)
class Afterwards:
    """What is done with each recording that perf wrote. One that fails does not cost the others."""

    strict: bool
    as_json: bool
    quiet: bool
    verbose: int
    told: Sequence["Notice"]
    """The warnings that the user had before the recording."""
    advice: Mapping[str, str]
    chosen: RewriteOptions

    def finish(self, recording: Path, result: Path, page: Path | None) -> int:
        """Rewrites and draws a recording. Returns the exit code for a command that succeeded."""
        chosen: RewriteOptions = {**self.chosen, "input": recording, "output": result}
        drawing = page and flamegraph.RecordedPage(
            recording, page, self.told, chosen["cache_dir"], chosen["files"]
        )
        if drawing:
            chosen["_afterwards"] = drawing.read
        try:
            code = rewrite(
                self.strict, self.as_json, self.quiet, self.verbose,
                told=self.told, advice=self.advice, **chosen,
            )  # fmt: skip
        except JitinjectError as error:
            terminal.complain("error", str(error))
            return 1
        if not drawing:
            return code
        try:
            drawing.draw(self.quiet, self.verbose)
        except JitinjectError as error:
            terminal.complain("warning", f"{page} was not drawn: {error}")
            return int(self.strict)
        return code


def where_they_are(leftovers: Sequence["Leftover"], tidy: bool) -> Iterator[str]:
    folders = sorted({str(leftover.path.parent) for leftover in leftovers})
    if not folders:
        return
    size = terminal.size_text(sum(leftover.size for leftover in leftovers))
    places = ", ".join(folders[:FOLDERS_LISTED])
    if len(folders) > FOLDERS_LISTED:
        places += f" and {len(folders) - FOLDERS_LISTED:,} more"
    line = f"Dumps and perf maps: {terminal.counted(len(leftovers), 'file')}, {size}, in {places}"
    yield line if tidy else f"{line}; --tidy gathers those of ended processes beside the recording"


def better_advice(told: Sequence["Notice"]) -> dict[str, str]:
    """Returns better advice, by kind of warning, where a rewrite's would be to use `record`."""
    from jitinject.support.report import Kind

    foreseen = next((one.advice for one in told if one.kind == Kind.NOT_SWITCHED_ON), None)
    return {
        Kind.MISSING_CALLERS: "Its functions' shares are wrong. Record again without -g.",
        Kind.NO_MARKER: foreseen
        or "Either no JIT ran, or its runtime is too old (Python needs 3.13), was running "
        "already, or did not get the environment, which holds the switches.",
    }
