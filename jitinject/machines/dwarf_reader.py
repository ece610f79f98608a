"""Reads the numbers of DWARF."""

import struct

NONSENSE = (IndexError, KeyError, ValueError, struct.error)
"""What bytes that are no call frame information can raise."""
PC_RELATIVE = 0x10
LONGEST_NUMBER = 10
_POINTER_FORMATS = {0: "<q", 2: "<H", 3: "<I", 4: "<Q", 10: "<h", 11: "<i", 12: "<q"}


class Reader:
    """Reads numbers from bytes that lie at `address`."""

    def __init__(self, data: bytes, at: int = 0, address: int = 0) -> None:
        self.data = data
        self.at = at
        self.address = address

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def fixed(self, shape: str) -> int:
        value: int = struct.unpack_from(shape, self.data, self.at)[0]
        self.at += struct.calcsize(shape)
        return value

    def unsigned(self) -> int:
        value = 0
        for shift in range(0, 7 * LONGEST_NUMBER, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number without an end")

    def signed(self) -> int:
        start = self.at
        value = self.unsigned()
        bits = 7 * (self.at - start)
        return value - (value >> bits - 1 << bits)

    def block(self) -> bytes:
        size = self.unsigned()
        self.at += size
        return self.data[self.at - size : self.at]

    def pointer(self, encoding: int) -> int:
        base = self.address + self.at if encoding & 0x70 == PC_RELATIVE else 0
        return base + self.fixed(_POINTER_FORMATS[encoding & 0x0F])
