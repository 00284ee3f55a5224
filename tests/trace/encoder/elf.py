# SPDX-License-Identifier: MIT
"""What the encoder needs from a little-endian ELF file."""

import bisect
import collections
import struct
from pathlib import Path

Segment = collections.namedtuple("Segment", "offset address size")
Symbol = collections.namedtuple("Symbol", "address size name")

PT_LOAD, PT_INTERP, PT_NOTE, PF_X, SHT_SYMTAB, STT_FUNC, NT_GNU_BUILD_ID = 1, 3, 4, 1, 2, 2, 3


class Elf:
    def __init__(self, path):
        self.path = Path(path).resolve()
        self.data = self.path.read_bytes()
        self.wide = self.data[4] == 2
        layout = "<QQQ6xHHHH" if self.wide else "<III6xHHHH"
        self.entry, programs, sections, *counts = struct.unpack_from(layout, self.data, 24)
        self.code, self.build_id, self.interpreter = [], b"", None
        for i in range(counts[1]):
            self._read_segment(programs + i * counts[0])
        self.functions, self._sets = [], []
        layout = "<4xI16xQQI" if self.wide else "<4xI8xIII"
        headers = [
            struct.unpack_from(layout, self.data, sections + i * counts[2])
            for i in range(counts[3])
        ]
        for kind, offset, size, link in headers:
            if kind == SHT_SYMTAB:
                self._read_symbols(self.data[offset : offset + size], headers[link][1])

    def _read_segment(self, at):
        if self.wide:
            kind, flags, offset, address, size = struct.unpack_from("<IIQQ8xQ", self.data, at)
        else:
            kind, offset, address, size, flags = struct.unpack_from("<III4xI4xI", self.data, at)
        body = self.data[offset : offset + size]
        if kind == PT_LOAD and flags & PF_X:
            self.code.append(Segment(offset, address, size))
        elif kind == PT_INTERP:
            self.interpreter = body.rstrip(b"\0").decode()
        while kind == PT_NOTE and body:
            name_size, length, note = struct.unpack_from("<III", body)
            start = 12 + (name_size + 3 & ~3)
            if note == NT_GNU_BUILD_ID:
                self.build_id = body[start : start + length]
            body = body[start + (length + 3 & ~3) :]

    def _read_symbols(self, table, names):
        for entry in struct.iter_unpack("<IB3xQQ" if self.wide else "<IIIB3x", table):
            if self.wide:
                name_at, info, address, size = entry
            else:
                name_at, address, size, info = entry
            name = self.data[names + name_at : self.data.index(0, names + name_at)].decode()
            if info & 15 == STT_FUNC and size:
                self.functions.append(Symbol(address & ~1, size, name))
            elif name[:2] in ("$a", "$t"):
                self._sets.append((address, "A32" if name[1] == "a" else "T32"))
        self.functions.sort()
        self._sets.sort()

    def instruction_set(self, address):
        if self.wide:
            return "A64"
        return self._sets[bisect.bisect(self._sets, (address, "~")) - 1][1]

    def word(self, address):
        """The four bytes at an address of the file's own, or None outside its code."""
        for segment in self.code:
            if 0 <= address - segment.address < segment.size:
                at = segment.offset + address - segment.address
                return int.from_bytes(self.data[at : at + 4], "little")
        return None
