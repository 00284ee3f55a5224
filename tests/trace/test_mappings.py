# SPDX-License-Identifier: MIT
"""Which code perf.data's trace is decoded against, from small recordings written here."""

import struct

import test_captures

USER, KERNEL = 0x10000, 0xFFFF800010000000
RETURN, NOP = 0xD65F03C0, 0xD503201F
CODE_AT = 0x200


def record(kind, body, time, tid=7, misc=2):
    body += bytes(-len(body) % 8) + struct.pack("<iiQQ", tid, tid, time, 0)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def mapping(path, time, tid=7, address=USER, offset=CODE_AT, build_id=b"", misc=2):
    body = struct.pack("<iiQQQB3x20sII", tid, tid, address, 4096, offset, 20, build_id, 5, 2)
    return record(10, body + f"{path}\0".encode(), time, tid, misc | bool(build_id) << 14)


def call(address=USER, timestamp=None):
    """From a sync to the return at the end of the code there."""
    stamp = b"" if timestamp is None else bytes([2, timestamp])
    low = struct.pack("<BB", address >> 2 & 0x7F, address >> 9 & 0x7F)
    return bytes(11) + b"\x80\1\0" + stamp + b"\x85" + low + struct.pack("<Q", address)[2:] + b"\x30\xf7"


def stretch(offset, size, time, tid=7, filled=False):
    return record(11, struct.pack("<QQQ", offset, size, 0x100 | filled), time, tid)


def chunk(offset, data):
    data += bytes(-len(data) % 8)
    return struct.pack("<IHHQQQIii4x", 71, 0, 48, len(data), offset, 0, 0, -1, 0) + data


def traced(turn, time, tid=7, data=call()):
    return stretch(256 * turn, len(data), time, tid) + chunk(256 * turn, data)


def elf(length, build_id=b"", machine=183):
    """`length` instructions at the symbol _text, which is at KERNEL."""
    header = b"\x7fELF\2\1\1" + bytes(9)
    header += struct.pack("<HHIQQQI6H", 2, machine, 1, 0, 64, 0x100, 0, 64, 56, 2, 64, 2, 0)
    header += struct.pack("<II6Q", 1, 5, CODE_AT, KERNEL, 0, 4 * length, 4 * length, 4)
    header += struct.pack("<II6Q", 4, 4, 176, 0, 0, 36 * bool(build_id), 0, 4)
    header += struct.pack("<III4s20s", 4, 20, 3, b"GNU", build_id)
    sections = struct.pack("<IIQQQQIIQQ", 0, 2, 0, 0, 0x180, 24, 1, 0, 8, 24)
    sections += struct.pack("<IIQQQQIIQQ", 0, 3, 0, 0, 0x198, 8, 0, 0, 1, 0)
    sections += struct.pack("<IBBHQQ", 1, 0, 0, 1, KERNEL, 0) + b"\0_text\0"
    code = struct.pack(f"<{length}I", *[NOP] * (length - 1), RETURN)
    return header.ljust(0x100, b"\0") + sections.ljust(0x100, b"\0") + code


class Mappings(test_captures.DecodeTest):
    def file(self, name, *arguments, **options):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(elf(*arguments, **options))
        return path

    def lengths(self, records, *flags):
        """Each file has a length of its own, so these say which was used."""
        attribute = struct.pack("<IIQQQQQ16x", 8, 64, 0, 1, 0x86, 0, 1 << 18)
        words = 2, 1, 0, 0x5050505050505050, 0, 9, 0, 16, 0x28000EA1, 0xFF0, 0x488, 0, 0, 0x5000, 1
        head = b"PERFILE2" + struct.pack("<QIHH", 16, 64, 0, 72) + attribute
        head += struct.pack("<IHHII15Q", 70, 0, 136, 3, 0, *words)
        (self.folder / "perf.data").write_bytes(head + b"".join(records))
        result = self.decode(*flags, "perf.data", env={"HOME": str(self.folder)})
        self.remarks = result.stderr
        return [int(line.split()[3]) for line in result.stdout.splitlines()]

    def test_follow_time_and_not_the_order_in_the_file(self):
        old, new = mapping(self.file("old", 2), 10), mapping(self.file("new", 3), 30)
        self.assertEqual(self.lengths([new, traced(0, 20), traced(1, 40), old]), [2, 3])

    def test_a_child_keeps_what_it_inherited(self):
        old, new = mapping(self.file("old", 2), 10), mapping(self.file("new", 3), 30)
        fork = record(7, struct.pack("<iiiiQ", 8, 7, 8, 7, 20), 20)
        thread = record(7, struct.pack("<iiiiQ", 7, 7, 9, 7, 21), 21)
        runs = traced(0, 40, tid=8), traced(1, 50, tid=9)
        self.assertEqual(self.lengths([old, fork, thread, new, *runs]), [2, 3])

    def test_timestamps_place_a_change_within_a_buffer(self):
        files = mapping(self.file("old", 2), 10), mapping(self.file("new", 3), 30)
        run = traced(0, 50, data=call(timestamp=10) + call(timestamp=20))
        clock = struct.pack("<IHHQQQ", 79, 0, 32, 1, 4, 0)
        self.assertEqual(self.lengths([clock, *files, run]), [2, 3])
        self.assertEqual(self.lengths([*files, run]), [3, 3])

    def test_a_buffer_may_span_chunks_or_lack_its_record(self):
        data, code = call(), mapping(self.file("code", 2), 10)
        halves = chunk(0, data[:17]), chunk(17, data[17:])
        self.assertEqual(self.lengths([code, stretch(0, len(data), 20), *halves]), [2])
        self.assertEqual(self.lengths([code, traced(0, 20), chunk(256, data)]), [2, 2])

    def test_a_cut_is_one_truncation_wherever_it_falls(self):
        data, code = call(), mapping(self.file("code", 2), 10)
        data += bytes(-len(data) % 8)
        for filled in False, True:
            stretches = stretch(0, len(data), 20, filled=filled) + stretch(len(data), len(data), 30)
            for saved in stretches + chunk(0, 2 * data), chunk(0, 2 * data):
                self.lengths([code, saved])
                others = self.totals("perf.data")["truncations"]
                self.assertEqual(others, filled and saved.startswith(stretches))
                for lost in 1, len(data), len(data) + 9, 2 * len(data), 2 * len(data) + 20:
                    with self.subTest(filled=filled, size=len(saved), lost=lost):
                        self.lengths([code, saved[:-lost]])
                        self.assertEqual(self.totals("perf.data")["truncations"], others + 1)

    def test_are_sought_in_order_and_checked_by_build_id(self):
        right, own = b"\xab" * 20, self.folder / "bin/program"
        records = mapping(own, 10, build_id=right), traced(0, 20)
        cached = ".debug/.build-id/ab/" + "ab" * 19 + "/elf"
        places = [f"root{own}", "root/program", own, cached]
        for length, place in enumerate(places, 2):
            self.file(place, length, right)
        for length, place in enumerate(places, 2):
            self.assertEqual(self.lengths(records, "--symfs", "root"), [length])
            self.file(place, length, b"\xcd" * 20)
        self.assertEqual(self.lengths(records, "--symfs", "root"), [])
        self.assertRegex(self.remarks, "0x10000, in .*program: .* build id cdcd.* has abab")

    def test_the_hosts_own_file_is_not_taken_for_arm_code(self):
        self.assertEqual(self.lengths([mapping(self.file("x86", 2, machine=62), 1), traced(0, 2)]), [])
        self.assertIn("is not Arm code", self.remarks)

    def test_the_kernel_is_moved_to_where_it_ran(self):
        ran = KERNEL + 0x4600000
        kernel = mapping("[kernel.kallsyms]_text", 0, -1, ran, ran, b"k" * 20, misc=1)
        records = kernel, traced(0, 20, data=call(ran))
        self.assertEqual(self.lengths(records), [])
        self.assertIn("give its vmlinux", self.remarks)
        self.assertEqual(self.lengths(records, "--vmlinux", self.file("good", 5, b"k" * 20)), [5])
        self.assertEqual(self.lengths(records, "--vmlinux", self.file("bad", 5, b"x" * 20)), [])
        self.assertIn("refused", self.remarks)
