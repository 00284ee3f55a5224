# SPDX-License-Identifier: MIT
"""ETMv4 and ETE packets, each in its shortest form."""

import re

ASYNC = bytes(11) + b"\x80"
DISCARD, OVERFLOW, TRACE_ON, EXCEPTION_RETURN = b"\0\x03", b"\0\x05", b"\x04", b"\x07"
TRANSACTION_START, TRANSACTION_COMMIT = b"\x0a", b"\x0b"

# The headers of the exact, short, 32-bit and 64-bit forms. T32 adds 1 to the last three.
TARGET = 0x90, 0x95, 0x9A, 0x9D
SOURCE = 0xB0, 0xB4, 0xB6, 0xB8
Q = 0xA0, 0xA5, 0xAA, None
WITH_CONTEXT = None, None, 0x82, 0x85
Q_COUNT_ONLY = 0xAC


def _atom_headers():
    headers = {"NEEE": 0xDC, "NNNN": 0xDD, "NENE": 0xDE, "ENEN": 0xDF}
    headers |= {"NEEEE": 0xF5, "NNNNN": 0xD5, "NENEN": 0xD6, "ENENE": 0xD7}
    for count, header in (1, 0xF6), (2, 0xD8), (3, 0xF8):
        for bits in range(1 << count):
            headers["".join("NE"[bits >> i & 1] for i in range(count))] = header | bits
    for count in range(21):
        headers["E" * (count + 4)] = 0xC0 | count
        headers["E" * (count + 3) + "N"] = 0xE0 | count
    return headers


ATOM_HEADERS = _atom_headers()
LONGEST_ATOMS = re.compile("|".join(sorted(ATOM_HEADERS, key=len, reverse=True)))


def number(value):
    """Seven bits a byte, lowest first."""
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(out) + bytes([value])


class Packets:
    """Writes to `out`, and keeps what later packets are compressed against."""

    def __init__(self):
        self.out = bytearray()
        self._atoms = []
        self._forget()

    def _forget(self):
        self._history = [(0, False)] * 3
        self._wide = False
        self._timestamp = None

    def put(self, data=b""):
        if self._atoms:
            patterns = LONGEST_ATOMS.findall("".join(self._atoms))
            self.out += bytes(ATOM_HEADERS[pattern] for pattern in patterns)
            self._atoms.clear()
        self.out += data

    def atom(self, taken):
        self._atoms.append("NE"[taken])

    def sync(self, depth, threshold, in_transaction):
        sections = {1: bool(threshold) | in_transaction << 6, 4: depth, 8: threshold}
        sections = {bit: value for bit, value in sections.items() if value or bit == 1}
        self.put(ASYNC + bytes([0x01, sum(sections)]) + b"".join(map(number, sections.values())))
        self._forget()

    def _compress(self, headers, place):
        """Returns None, and changes nothing, if `headers` has no form that is long enough."""
        exact, short, long32, long64 = headers
        address, thumb = entry = place.address, place.set == "T32"
        changed, low_bits = address ^ self._history[0][0], 8 if thumb else 9
        first, second = address >> low_bits - 7 & 0x7F, address >> low_bits & 0xFF
        long = bytes([first, second if thumb else second & 0x7F])
        long += (address >> 16).to_bytes(6, "little")
        if exact and entry in self._history:
            packet = bytes([exact + self._history.index(entry)])
        elif short and not changed >> low_bits:
            packet = bytes([short + thumb, first])
        elif short and not changed >> low_bits + 8:
            packet = bytes([short + thumb, first | 0x80, second])
        elif not changed >> 32 and (self._wide or not address >> 32):
            packet = bytes([long32 + thumb]) + long[:4]
        elif long64:
            packet = bytes([long64 + thumb]) + long
        else:
            return None
        self._history = [entry, *self._history[:2]]
        return packet

    def address(self, place, headers=TARGET):
        self.put(self._compress(headers, place))

    def address_with_context(self, place, level, context_id, vmid, apart):
        """`apart` gives the context a packet of its own."""
        self._wide = place.set == "A64"
        info = level | self._wide << 4 | 1 << 5 | (vmid is not None) << 6
        payload = bytes([info | (context_id is not None) << 7])
        payload += b"".join(id.to_bytes(4, "little") for id in (vmid, context_id) if id is not None)
        if apart:
            self.put(b"\x81" + payload + self._compress(TARGET, place))
        else:
            self.put(self._compress(WITH_CONTEXT, place) + payload)

    def exception(self, kind, place, is_branch_target):
        self.put(bytes([0x06, kind << 1 | (0x40 if is_branch_target else 0x01)]))
        self.address(place)

    def transaction_failure(self):
        """An exception whose address is unknown, which enters the history as 0."""
        self.put(b"\x06\x31\x70")
        self._history = [(0, False), *self._history[:2]]

    def q(self, count, place, apart):
        packet = None if apart else self._compress(Q, place)
        self.put((packet or bytes([Q_COUNT_ONLY])) + number(count))
        if not packet:
            self.address(place)

    def timestamp(self, value, cycles):
        changed = 64 if self._timestamp is None else (value ^ self._timestamp).bit_length()
        groups = max(1, -(-changed // 7))
        body = [value >> 7 * i & 0x7F | 0x80 for i in range(min(groups, 8))]
        if groups > 8:
            body.append(value >> 56)
        else:
            body[-1] &= 0x7F
        self._timestamp = value
        self.put(bytes([2, *body]) if cycles is None else bytes([3, *body]) + number(cycles))

    def cycle_count(self, excess, commits):
        """`excess` is over the threshold. `commits` is None where these packets carry none."""
        if excess < 4 and commits in (None, 1, 2, 3, 4):
            self.put(bytes([0x10 | (commits or 1) - 1 << 2 | excess]))
        elif excess < 16 and commits and commits <= 16:
            self.put(bytes([0x0C, commits - 1 << 4 | excess]))
        else:
            self.put(b"\x0e" + (b"" if commits is None else number(commits)) + number(excess))

    def commit(self, count):
        self.put(b"\x2d" + number(count))

    def cancel(self, count, mispredict):
        """The short forms take the newest atoms with them."""
        if not mispredict or count > 5:
            self.put(bytes([0x2E | mispredict]) + number(count))
            return
        carried = {"EE": 2, "E": 1, "N": 3, "": 0} if count < 2 else {"E": 1, "": 0}
        newest = next(key for key in carried if "".join(self._atoms[-2:]).endswith(key))
        del self._atoms[len(self._atoms) - len(newest) :]
        header = 0x30 | count << 2 if count < 2 else 0x38 | count - 2 << 1
        self.put(bytes([header | carried[newest]]))
