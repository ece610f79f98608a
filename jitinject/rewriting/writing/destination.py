"""Where the results go: the output and its ELF folder, which change together or not at all."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

from jitinject.codemap.code_map import CodeMap
from jitinject.codemap.discovery.markers import injected_files
from jitinject.formats.perfdata.recording import Recording
from jitinject.rewriting.viewers.perf_special_paths import mapped_prefix
from jitinject.support.errors import JitinjectError
from jitinject.support.report import Kind, Notices
from jitinject.support.source import STANDARD_STREAM
from jitinject.support.store.atomic import Access, uninterrupted
from jitinject.support.store.elf_folder import ElfFolder
from jitinject.support.store.recording_folder import StagedRecording
from jitinject.support.store.replacing import STANDARD_OUTPUT, check_not_read

ELF_DIR_OF_A_PIPE = Path("perf.jit.pipe.elf")
LONGEST_PREFIX = 4000
"""With a file's name, it must fit a mapping's PATH_MAX."""


class Destination:
    def __init__(
        self,
        name: str,
        elf_dir: str | os.PathLike[str] | None,
        access: Access,
        code: CodeMap,
        notices: Notices,
        cleanup: ExitStack,
    ) -> None:
        check_not_read(name, [file.name for file in code.catalog.files])
        self.name = name
        self.is_pipe = name == STANDARD_STREAM
        self.elf_dir = Path(elf_dir or (ELF_DIR_OF_A_PIPE if self.is_pipe else f"{name}.elf"))
        self.prefix = mapped_prefix(self.elf_dir)
        if len(self.prefix) > LONGEST_PREFIX:
            raise JitinjectError(
                f"the path of the ELF folder {self.elf_dir} is too long. "
                "Rewrite the recording with `jitinject --elf-dir DIR`."
            )
        self._file = None
        if not self.is_pipe:
            with uninterrupted():
                staged = StagedRecording(Path(name), access)
                self._file = cleanup.enter_context(closing(staged))
        self.fd = self._file.fd if self._file else STANDARD_OUTPUT
        self.folder = cleanup.enter_context(closing(ElfFolder(self.elf_dir, access)))
        mapped = (path for process in code.survey.processes for path in injected_files(process))
        self._inputs_files = {os.fsdecode(os.path.basename(path)) for path in mapped}
        self._add_kernel_files(code.survey.recording, notices)

    def _add_kernel_files(self, recording: Recording, notices: Notices) -> None:
        """Those of `perf record --kcore`. They make the output a folder."""
        if self._file:
            self._file.add_kernel_files(recording.kernel_files)
        elif recording.kernel_files:
            advice = "perf will use the running kernel's symbols. Name a path with -o to keep it."
            notices.add(Kind.MISSING_BINARY, "a pipe cannot carry the input's kcore_dir", advice)

    def commit(self) -> None:
        """An input that is an earlier output keeps its ELF files, if they are in this folder."""
        with uninterrupted():
            self.folder.commit(
                self._file.commit if self._file else lambda: None, self._inputs_files
            )
