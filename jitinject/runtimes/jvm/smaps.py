"""Finds the SMAPs in a running JVM's class files. agent/lost_smaps.h says why."""

import io
import os
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

MOST_CLASSES = 100_000
MOST_FOLDERS = 20_000
LARGEST_CLASS = 16 << 20
LARGEST_NESTED_JAR = 256 << 20
ATTRIBUTE = b"SourceDebugExtension"
_CONSTANT_SIZES = {3: 4, 4: 4, 5: 8, 6: 8, 9: 4, 10: 4, 11: 4, 12: 4, 15: 3, 17: 4, 18: 4}
"""By their tag. The others have two bytes, except for text."""
_DAMAGED = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


def smaps_in(class_path: Iterable[Path]) -> bytes:
    """The content of the agent's file. Of two classes with one name, the first counts."""
    found: dict[bytes, bytes] = {}
    classes = (content for entry in class_path for content in _classes_in(entry))
    for content in islice(classes, MOST_CLASSES):
        if ATTRIBUTE in content or b".kt" in content:
            with suppress(struct.error, IndexError, KeyError):
                found.setdefault(*_name_and_smap(content))
    return b"".join(name + b"\0" + smap + b"\0" for name, smap in found.items())


def _classes_in(entry: Path) -> Iterator[bytes]:
    for folder, _, names in islice(os.walk(entry), MOST_FOLDERS):
        for path in (Path(folder, name) for name in names if name.endswith(".class")):
            with suppress(OSError):
                if path.is_file() and path.stat().st_size <= LARGEST_CLASS:
                    yield path.read_bytes()
    with suppress(*_DAMAGED):
        if entry.is_file():
            with zipfile.ZipFile(entry) as jar:
                yield from _classes_in_jar(jar, with_nested=True)


def _classes_in_jar(jar: zipfile.ZipFile, with_nested: bool) -> Iterator[bytes]:
    """Only those of a jar that Kotlin has built. Spring Boot has jars inside its jar."""
    has_kotlin = any(name.endswith(".kotlin_module") for name in jar.namelist())
    for one in jar.infolist():
        if has_kotlin and one.filename.endswith(".class") and one.file_size <= LARGEST_CLASS:
            yield jar.read(one)
        elif with_nested and one.filename.endswith(".jar") and one.file_size <= LARGEST_NESTED_JAR:
            with suppress(*_DAMAGED), zipfile.ZipFile(io.BytesIO(jar.read(one))) as nested:
                yield from _classes_in_jar(nested, with_nested=False)


def _name_and_smap(content: bytes) -> tuple[bytes, bytes]:
    stream = io.BytesIO(content[8:])

    def number(shape: str = ">H") -> int:
        return int(struct.unpack(shape, stream.read(struct.calcsize(shape)))[0])

    def attributes() -> dict[bytes, bytes]:
        return {constants[number()]: stream.read(number(">I")) for _ in range(number())}

    constants = [b""]
    count = number()
    while len(constants) < count:
        tag = number("B")
        constants.append(stream.read(number() if tag == 1 else _CONSTANT_SIZES.get(tag, 2)))
        constants += [b""] * (tag in (5, 6))  # a long or a double takes two places
    _, own_class, _ = number(), number(), number()
    stream.read(2 * number())  # its interfaces
    for _ in ("fields", "methods"):
        for _ in range(number()):
            stream.read(6)
            attributes()
    name = constants[int.from_bytes(constants[own_class])]
    return name.partition(b"\0")[0], attributes().get(ATTRIBUTE, b"").partition(b"\0")[0]
