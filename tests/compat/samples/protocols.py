# SPDX-License-Identifier: MIT
"""Both sides of the two protocols between processes, as release 0.1 speaks them.

A statically linked program keeps its release's side for life. These numbers are that side, apart
from src/, so they never change. Run as a script, this is such a program.
"""

import fcntl
import mmap
import os
import socket
import struct
import sys

WORD = 2**64 - 1
SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL
GOLDEN = 0x9E3779B97F4A7C15


def sealed_file(name, size):
    fd = os.memfd_create(name, os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, SEALS)
    return fd


class Shared:
    def __init__(self, fd):
        self.fd = fd
        self.memory = mmap.mmap(fd, 0)

    def close(self):
        self.memory.close()
        os.close(self.fd)

    def get(self, layout, at):
        values = struct.unpack_from("<" + layout, self.memory, at)
        return values if len(values) > 1 else values[0]

    def put(self, layout, at, *values):
        struct.pack_into("<" + layout, self.memory, at, *values)

    def add(self, layout, at, amount):
        """Returns what was there."""
        before = self.get(layout, at)
        self.put(layout, at, before + amount)
        return before

    def text(self, at):
        return self.memory[at : self.memory.find(b"\0", at)].decode()


def bucket_of(name):
    digest = 2166136261
    for byte in name.encode():
        digest = (digest ^ byte) * 16777619 & 0xFFFFFFFF
    return (digest ^ digest >> 16) % 1024


def level_entries(level):
    return 512 * 4**level


def level_offset(level, shard):
    earlier = sum(map(level_entries, range(level)))
    return 65536 + 24 * (8 * earlier + shard * level_entries(level))


def first_slot(event, key):
    bits = key + event * GOLDEN & WORD
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & WORD
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & WORD
    return (bits ^ bits >> 31) >> 32


def door_address(number):
    return f"\0upmu-app-{number:016x}"


class Board(Shared):
    """A program's events."""

    EVENT_COUNT, WANTED, OTHER_KEYS, GATES, ROWS = 12, 16, 32768, 67584, 131072
    ROW_BYTES, ATOMIC_HALF, ENTRY_BYTES, DIRECTORY_BYTES = 65536, 32768, 256, 2**20
    FIXED_BYTES = ROWS + DIRECTORY_BYTES + level_offset(7, 0)
    COUNT_GATE, KEYS_GATE = 1, 1 << 14
    ALIVE_LOCK, ANY_WISH_LOCKS, WISH_LOCKS = 0, 1, 3

    def __init__(self, fd):
        super().__init__(fd)
        assert self.get("8sI", 0) == (b"upmu-app", 1), "release 0.1 would refuse this board"
        self.cpus = (len(self.memory) - self.FIXED_BYTES) // self.ROW_BYTES
        self.directory = self.ROWS + self.cpus * self.ROW_BYTES
        self.keys = self.directory + self.DIRECTORY_BYTES

    @classmethod
    def make(cls, cpus):
        fd = sealed_file(f"upmu-app:{os.getpid()}", cls.FIXED_BYTES + cpus * cls.ROW_BYTES)
        os.pwrite(fd, b"upmu-app" + struct.pack("<I", 1), 0)
        board = cls(fd)
        board.lock(cls.ALIVE_LOCK)
        return board

    @classmethod
    def of(cls, pid):
        paths = [f"/proc/{pid}/fd/{name}" for name in os.listdir(f"/proc/{pid}/fd")]
        path = next(p for p in paths if os.readlink(p) == f"/memfd:upmu-app:{pid} (deleted)")
        return cls(os.open(path, os.O_RDWR))

    def lock(self, byte):
        request = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, byte, 1, 0)
        fcntl.fcntl(self.fd, fcntl.F_OFD_SETLK, request)

    def is_locked(self, byte):
        request = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, byte, 1, 0)
        answer = fcntl.fcntl(self.fd, fcntl.F_OFD_GETLK, request)
        return struct.unpack_from("h", answer)[0] != fcntl.F_UNLCK

    def events(self):
        count = self.get("I", self.EVENT_COUNT)
        entries = (self.directory + index * self.ENTRY_BYTES for index in range(count))
        return {self.text(at): self.text(at + 64) for at in entries}

    def define(self, name, description):
        index = self.add("I", self.EVENT_COUNT, 1)
        at = self.directory + index * self.ENTRY_BYTES
        self.put("64s192s", at, name.encode(), description.encode())
        self.put("Q", self.GATES + 8 * index, self.get("H", self.WANTED + 2 * bucket_of(name)))
        return index

    def wish(self, wish):
        bucket, for_keys = divmod(wish, 2)
        gate = self.KEYS_GATE if for_keys else self.COUNT_GATE
        self.lock(self.ANY_WISH_LOCKS + for_keys)
        self.lock(self.WISH_LOCKS + wish)
        gates = [self.GATES + 8 * i for i, n in enumerate(self.events()) if bucket_of(n) == bucket]
        for at in self.WANTED + 2 * bucket, *gates:
            self.put("H", at, self.get("H", at) | gate)

    def accept(self, invitation):
        version, *fields, wishes = invitation.split(":")
        if version != "1":
            return
        address, secret, _ = (int(field, 16) for field in fields)
        theirs = Board(os.open(f"/proc/self/fd/{self.fd}", os.O_RDWR))
        for wish in wishes.split("."):
            theirs.wish(int(wish, 16))
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as channel:
            channel.connect(door_address(address))
            socket.send_fds(channel, [struct.pack("<QQ", secret, 0)], [theirs.fd])
        theirs.close()

    def slot(self, event, cpu, half):
        return self.ROWS + cpu * self.ROW_BYTES + half + 8 * event

    def fire(self, event, amount, cpu=0, half=0, key=None, level=0):
        gate = self.get("Q", self.GATES + 8 * event)
        if gate & self.COUNT_GATE:
            self.add("Q", self.slot(event, cpu, half), amount)
        if key is not None and gate & self.KEYS_GATE:
            shard = cpu % 8
            at = level_offset(level, shard) + 24 * (first_slot(event, key) % level_entries(level))
            self.put("QQQ", self.keys + at, event + 1, key, amount)
            self.put("I", self.keys + 64 * shard, level)
            self.add("I", self.keys + 64 * shard + 4 + 4 * level, 1)

    def count(self, event):
        places = ((cpu, half) for cpu in range(self.cpus) for half in (0, self.ATOMIC_HALF))
        return sum(self.get("Q", self.slot(event, *place)) for place in places)

    def keyed(self, event, key):
        total = 0
        for shard in range(8):
            for level in range(self.get("I", self.keys + 64 * shard) + 1):
                table = self.keys + level_offset(level, shard)
                for slot in range(first_slot(event, key), first_slot(event, key) + 128):
                    owner, found, count = self.get("QQQ", table + 24 * (slot % level_entries(level)))
                    if not owner:
                        break
                    total += count if (owner, found) == (event + 1, key) else 0
        return total


class Store(Shared):
    """The regions' totals, with one event."""

    EVENTS, TEXT_USED, THREADS_USED, ROWS_USED, TEXTS = 36, 16424, 16432, 16440, 49280
    MOST_ROWS, THREAD_BYTES, ROW_BYTES = 262144, 64, 192
    THREADS = TEXTS + 4 * 2**20
    ROWS = THREADS + MOST_ROWS * THREAD_BYTES

    @classmethod
    def make(cls, event, cookie):
        store = cls(sealed_file("upmu-regions", cls.ROWS + cls.MOST_ROWS * cls.ROW_BYTES))
        store.put("8sQIIIII64s", 0, b"upmuregn", cookie, 1, 0, 1, 0, 0, event.encode())
        store.put("Q", cls.TEXT_USED, 1)
        return store

    @classmethod
    def join(cls, address):
        _, fd, inode, cookie = map(int, address.split(":"))
        store = cls(fd)
        assert os.fstat(fd).st_ino == inode
        *header, epoch = store.get("8sQIIIII", 0)
        assert header == [b"upmuregn", cookie, 1, 0, 1, 0], "release 0.1 would refuse this store"
        assert epoch % 2 == 0, "release 0.1 would take this store for stopped"
        return store

    def address(self):
        return f"{os.getpid()}:{self.fd}:{os.fstat(self.fd).st_ino}:{self.get('Q', 8)}"

    @staticmethod
    def checksum(sums):
        terms = (word * (2 * index + 1) * GOLDEN for index, word in enumerate(sums))
        return 0x243F6A8885A308D3 + sum(terms) & WORD

    def keep(self, text):
        offset = self.add("Q", self.TEXT_USED, len(text) + 1)
        self.put(f"{len(text)}s", self.TEXTS + offset, text.encode())
        return offset

    def write_row(self, region, thread_name, calls, self_ns, ns, count, unbegun):
        thread = self.add("Q", self.THREADS_USED, 1)
        at = self.THREADS + thread * self.THREAD_BYTES
        self.put("5I", at, os.getpid(), os.getpid(), self.keep(thread_name), 0, 0)
        self.put("d7I", at + 24, 1.0, 0, 0, 0, 0, self.keep("B"), self.keep("a source"), 0)
        at = self.ROWS + self.add("Q", self.ROWS_USED, 1) * self.ROW_BYTES
        sums = [calls, self_ns, ns, 0, count, ns, ns]
        self.put("II16x4QQ", at, thread + 1, self.keep(region), 0, 0, unbegun, 0, calls)
        self.put("8Q", at + 64 + 64 * (calls % 2), *sums, self.checksum(sums))

    def rows(self):
        """By region: the thread's name, the calls, the event's count, and each fault's."""
        found = {}
        for row in range(self.get("Q", self.ROWS_USED)):
            at = self.ROWS + row * self.ROW_BYTES
            thread, name, *faults, turn = self.get("II16x4QQ", at)
            *sums, checksum = self.get("8Q", at + 64 + 64 * (turn % 2))
            assert not turn or (checksum, turn) == (self.checksum(sums), sums[0])
            thread_name = self.get("I", self.THREADS + (thread - 1) * self.THREAD_BYTES + 8)
            texts = [self.text(self.TEXTS + offset) for offset in (name, thread_name)]
            found[texts[0]] = (texts[1], sums[0], sums[4], faults)
        return found


def run_program(waits):
    board = Board.make(cpus=16)
    for invitation in filter(None, os.environ.get("UPMU_APP_LISTENERS", "").split(",")):
        board.accept(invitation)
    board.define("idle", "Never fired")
    requests = board.define("requests", "Requests served")
    if waits:
        print("waiting", flush=True)
        sys.stdin.readline()
    board.fire(requests, 1)
    board.fire(requests, 20, cpu=15, half=Board.ATOMIC_HALF)
    board.fire(requests, 300, cpu=1, key=404)
    board.fire(requests, 4000, cpu=10, key=404, level=2)
    board.fire(requests, 50000, cpu=3, key=WORD)
    if "UPMU_REGIONS" in os.environ:
        store = Store.join(os.environ["UPMU_REGIONS"])
        assert store.text(Store.EVENTS) == "app:requests"
        store.write_row("parse", "parser", calls=3, self_ns=4000, ns=9000, count=77, unbegun=2)


if __name__ == "__main__":
    run_program(waits="wait" in sys.argv)
