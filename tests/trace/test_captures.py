# SPDX-License-Identifier: MIT
"""`upmu trace decode` on captures from real hardware and from Arm's models."""

import collections
import re
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))

from generated import assert_same_lines
from support import SHARED, SOURCE, CommandTest

CAPTURES = SHARED / "etm"
EXAMPLE = SOURCE / "examples/generated-trace"


class DecodeTest(CommandTest):
    def decode(self, *arguments, **options):
        return self.run_upmu("trace", "decode", *arguments, **options)

    def totals(self, *arguments):
        text = self.decode("-f", "summary", *arguments).stdout
        return {name: int(n) for name, n in re.findall(r"^([a-z-]+) +(\d+)(?:  |$)", text, re.M)}

    def copy(self, source):
        target = self.folder / "copy"
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target, copy_function=shutil.copyfile)
        for path in [target, *target.rglob("*")]:
            path.chmod(0o755)
        return target

    def refuse(self, path, *words):
        self.assert_refused(["trace", "decode", path], 1, *words)


class Captures(DecodeTest):
    def setUp(self):
        super().setUp()
        if not CAPTURES.is_dir():
            self.skipTest(f"{CAPTURES} is absent (UPMU_SHARED names its folder)")

    def expected(self, capture, form):
        path = capture / f"expected.{form}"
        if path.exists():
            return path.read_text()
        if not shutil.which("zstd"):
            self.skipTest("the expected lines need zstd")
        return subprocess.check_output(["zstd", "-dc", f"{path}.zst"], text=True)

    def test_each_gives_its_expected_lines_from_each_container(self):
        captures = sorted({path.parent for path in CAPTURES.glob("*/expected.*")})
        self.assertGreaterEqual(len(captures), 32)
        for capture in captures:
            for form, threads in ("ranges", 1), ("events", 3):
                expected = re.sub(r".. NACC .*\n", "", self.expected(capture, form))
                for source in [capture, *capture.glob("*perf.data")]:
                    with self.subTest(source, form=form):
                        flags = "-f", form, "--threads", threads, "--symfs", capture
                        found = re.sub(r".. NACC .*\n", "", self.decode(*flags, source).stdout)
                        if found != expected:
                            assert_same_lines(self, found.split("\n"), expected.split("\n"))

    def test_etmv3_and_ptm(self):
        # OpenCSD 1.3.3 itself leaks 32 bytes for each decoder.
        (self.folder / "leaks").write_text("leak:libopencsd\n")
        env = {"LSAN_OPTIONS": "suppressions=leaks:fast_unwind_on_malloc=0"}
        probe = self.execute([self.upmu, "trace", "decode", CAPTURES / "legacy-tc2"], env=env)
        if "cannot decode ETMv3" in probe.stderr:
            self.skipTest("no OpenCSD")
        found = collections.defaultdict(lambda: [0, 0])
        for capture in "legacy-tc2", "legacy-ptm-t32":
            for line in self.decode(CAPTURES / capture, env=env).stdout.splitlines():
                found[line[:2]][0] += 1
                found[line[:2]][1] += int(line.split()[3])
        expected = {"10": [7205, 7205], "11": [7471, 7471], "12": [1947, 1947]}
        self.assertEqual(found, {**expected, "13": [1554, 9548], "02": [53192, 192073]})
        packets = self.decode("-f", "packets", CAPTURES / "legacy-ptm-t32", env=env).stdout
        self.assertRegex(packets, r"\A02 0 000000000080 legacy ASYNC")

    def test_the_summary_counts_losses(self):
        totals = self.totals(CAPTURES / "juno-uname-002")
        self.assertEqual((totals["ranges"], totals["instructions"]), (5815, 31566))
        self.assertEqual((totals["overflows"], totals["exceptions"]), (43, 46))
        self.assertEqual(self.totals(CAPTURES / "simpleperf-kernel/perf.data")["truncations"], 2)

    def test_a_gap_names_its_address_and_file(self):
        result = self.decode("-f", "events", CAPTURES / "simpleperf-etm4/perf.data")
        self.assertIn("1e NACC 582b2b1000\n", result.stdout)
        self.assertRegex(result.stderr, r"0x582b2b1000, in \S+/etm_test_loop: .*--symfs")

    def test_a_pipe_and_a_compressed_file(self):
        path = CAPTURES / "simpleperf-kernel/perf.data"
        whole = self.decode("-f", "events", path).stdout
        for program in filter(shutil.which, ["cat", "zstd"]):
            with open(path, "rb") as file:
                writer = self.start([program], stdin=file)
            self.assertEqual(self.decode("-f", "events", "-", stdin=writer.stdout).stdout, whole)

    def test_a_killed_recorder_costs_only_the_end(self):
        capture = CAPTURES / "cc1-a"
        data = bytearray((capture / "constructed.perf.data").read_bytes()[:30000])
        whole = self.expected(capture, "ranges")
        for size in data[48:56], bytes(8):
            data[48:56] = size
            (self.folder / "cut").write_bytes(data)
            result = self.decode("--symfs", capture, "cut")
            self.assertIn("cut short at offset 30000", result.stderr)
            self.assertGreater(result.stdout.count("\n"), 30000)
            self.assertTrue(whole.startswith(result.stdout))

    def test_damage_is_placed_and_passed_over(self):
        capture = self.copy(CAPTURES / "cc1-a")
        data = bytearray((capture / "cstrace.bin").read_bytes()[:65536])
        (capture / "cstrace.bin").write_bytes(data)
        whole = self.decode(capture).stdout
        data[20000:20016] = b"\x08" * 15 + b"\0"
        (capture / "cstrace.bin").write_bytes(data)
        result = self.decode(capture)
        self.assertIn("trace ID 12 in the frame at offset 20000 (0x4e20) of", result.stderr)
        self.assertEqual(result.stdout[-500000:], whole[-500000:])
        self.assertLess(len(result.stdout), len(whole))


class Example(DecodeTest):
    def test_files_as_people_save_them(self):
        clean = self.decode("-f", "events", EXAMPLE).stdout
        self.assertGreater(len(clean), 1000)
        for name, change in {
            "crlf": lambda text: text.replace("\n", "\r\n"),
            "cr": lambda text: text.replace("\n", "\r"),
            "bom": lambda text: "\ufeff" + text,
            "upper": str.upper,
            "lower": str.lower,
            "quotes": lambda text: re.sub(r"=(.*)", r'="\1"', text),
            "apostrophes": lambda text: re.sub(r"=(.*)", r" = '\1' ", text),
            "comments": lambda text: "; one\n# two\n" + text.replace("\n", " ; it's\n"),
            "hashes": lambda text: text.replace("\n", "\t# note\n"),
            "indents": lambda text: text.replace("\n", "\n\n  ").rstrip(),
            "backslashes": lambda text: text.replace("file=", "file=.\\"),
        }.items():
            with self.subTest(name):
                folder = self.copy(EXAMPLE)
                for path in folder.glob("*.ini"):
                    path.write_bytes(change(path.read_text()).encode())
                self.assertEqual(self.decode("-f", "events", folder).stdout, clean)
        self.assertEqual(self.decode("-f", "events", EXAMPLE / "snapshot.ini").stdout, clean)

    def test_a_bad_snapshot_fails_with_its_cause(self):
        for name, change, cause in (
            ("snapshot.ini", None, "No such file"),
            ("etm0.ini", None, "No such file"),
            ("buffer0.bin", None, "No such file"),
            ("snapshot.ini", lambda data: b"", "is empty"),
            ("trace.ini", lambda data: b"", "is empty"),
            ("buffer0.bin", lambda data: b"", "is empty"),
            ("trace.ini", lambda data: data.decode().encode("utf-16"), "UTF-16"),
            ("trace.ini", lambda data: data.replace(b"0=buffer0", b"0=bufer0"), "names bufer0"),
            ("trace.ini", lambda data: b"words\n" + data, "line 1"),
            ("trace.ini", lambda data: re.sub(b"format=.*", b"format=tpiu", data), "'tpiu'"),
            ("trace.ini", lambda data: data + b";" * (1 << 20), "over 1 MiB"),
            ("etm0.ini", lambda data: data.replace(b"TRCIDR0", b"X"), "no TRCIDR0="),
            ("cpu0.ini", lambda data: data.replace(b"address=", b"address=z"), "not a 64-bit"),
        ):
            with self.subTest(name, cause=cause):
                path = self.copy(EXAMPLE) / name
                path.write_bytes(change(path.read_bytes())) if change else path.unlink()
                self.refuse(path.parent, name, cause)

    def test_bad_input_and_usage(self):
        (self.folder / "empty").touch()
        self.refuse("empty", "it is empty")
        self.refuse("nowhere", "No such file")
        self.refuse("/dev/zero", "PERFILE2")
        self.refuse(EXAMPLE / "tour", "PERFILE2")
        self.assert_refused(["trace", "decode", "--symfs", "absent", EXAMPLE], 1, "absent")
        self.assert_refused(["trace", "decode"], 2, "nothing to decode")
        self.assert_refused(["trace", "decode", "-f", "x", EXAMPLE], 2, "no format", "summary")
        self.assert_refused(["trace", "decode", "--threads", 0, EXAMPLE], 2, "range", "1 to 64")
        self.assert_refused(["trace", "decod"], 2, "decod", "`upmu trace decode`")
        with open("/dev/full", "wb") as full:
            self.assert_refused(["trace", "decode", EXAMPLE], 1, "No space left", stdout=full)

    def test_an_absent_dump_is_a_gap(self):
        (self.copy(EXAMPLE) / "tour").unlink()
        self.assertRegex(self.decode("copy").stderr, r"0x\w+, in tour: the snapshot lacks")

    def test_an_absent_dump_is_sought_beneath_symfs(self):
        whole = self.decode(EXAMPLE).stdout
        core = next(ini for ini in self.copy(EXAMPLE).glob("*.ini") if "=tour" in ini.read_text())
        (self.folder / "root/bin").mkdir(parents=True)
        (self.folder / "root/tour").write_bytes(bytes(4096))
        self.assertEqual(self.decode("--symfs", "root", "copy").stdout, whole)
        core.write_text(core.read_text().replace("=tour", "=bin/tour"))
        self.assertIn("give its folder with --symfs", self.decode("copy").stderr)
        self.assertIn("not under the symfs folder", self.decode("--symfs", ".", "copy").stderr)
        for place in "root/tour", "root/bin/tour":
            shutil.copyfile(EXAMPLE / "tour", self.folder / place)
            result = self.decode("--symfs", "root", "copy")
            self.assertEqual((result.stdout, result.stderr), (whole, ""))
            (self.folder / place).write_bytes(bytes(4096))

    def test_a_dump_that_was_cut_is_named_by_its_gaps(self):
        dump = self.copy(EXAMPLE) / "tour"
        dump.write_bytes(dump.read_bytes()[:900])
        result = self.decode("copy")
        self.assertRegex(result.stderr, r"0x\w+, in tour: the file does not reach this address")
        self.assertNotIn("maps no file", result.stderr)
        self.assertIn(self.decode(EXAMPLE).stdout.splitlines()[0], result.stdout)

    def test_a_trace_of_which_nothing_decodes_says_why(self):
        tracer = self.copy(EXAMPLE) / "etm0.ini"
        tracer.write_text(tracer.read_text().replace("TRCTRACEIDR=0x10", "TRCTRACEIDR=0x11"))
        self.assertIn("check each tracer's TRCTRACEIDR", self.decode("copy").stderr)
        frame = bytes([0x10 << 1 | 1] + [0xF6] * 14 + [0])
        (self.copy(EXAMPLE) / "buffer0.bin").write_bytes(frame * 8)
        self.assertIn("no sync to start from", self.decode("copy").stderr)
        self.assertEqual(self.decode(EXAMPLE).stderr, "")

    def test_a_buffer_that_ends_within_a_frame_is_a_truncation(self):
        buffer = self.copy(EXAMPLE) / "buffer0.bin"
        for size, truncations in (1001, 1), (992, 0):
            buffer.write_bytes(buffer.read_bytes()[:size])
            self.assertEqual(self.totals("copy")["truncations"], truncations)

    def test_branches_and_packets_agree_with_the_ranges(self):
        ranges = [line.split() for line in self.decode(EXAMPLE).stdout.splitlines()]
        steps = {(int(a[2], 16) - 4, b[1]) for a, b in zip(ranges, ranges[1:]) if a[4] == "E"}
        kinds = collections.Counter()
        for line in self.decode("-f", "branches", EXAMPLE).stdout.splitlines():
            _, source, target, kind = line.split()
            kinds[kind] += 1
            if kind != "exception" and target != "-":
                self.assertIn((int(source, 16), target), steps)
        self.assertLessEqual({"jump", "call", "return"}, set(kinds))
        packets = self.decode("-f", "packets", EXAMPLE).stdout
        atoms = "".join(re.findall(r" atoms (\w+)", packets))
        self.assertEqual(atoms.count("N"), sum(fields[4] == "N" for fields in ranges))

    def test_help_and_manual_have_the_same_flags(self):
        page = (SOURCE / "man/upmu-trace-decode.1.scd").read_text()
        flags = set(re.findall(r"--[a-z-]+", self.decode("--help").stdout))
        self.assertEqual(set(re.findall(r"\*(--[a-z-]+)\*", page)), flags)
