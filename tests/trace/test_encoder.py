# SPDX-License-Identifier: MIT
"""The encoder's output is the log, as far as OpenCSD and perf can tell. upmu plays no part here."""

import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from encoder.features import Features
from encoder.perf_data import Layout, write_perf_data
from encoder.recording import Recording
from encoder.snapshot import write_snapshot
from generated import EVERYTHING, assert_same_lines, crowd, each_feature, kernel, linked, tour

NUMBER = r"(?:0x)?0*([0-9a-f]+)"
ELEMENTS = {
    "INSTR_RANGE": (rf"range={NUMBER}:\[{NUMBER}\] num_i\((\d+)\).*?ISA=\w+\) ([EN])", ""),
    "I_RANGE_NOPATH": (rf"first {NUMBER}:\[next {NUMBER}\] num_i\((\d+)\)", "NOPATH"),
    "TRACE_ON": ("", "ON"),
    "TIMESTAMP": (f"TS={NUMBER}", "TS"),
    "CYCLE_COUNT": (r"CC=(\d+)", "CC"),
    "ADDR_NACC": (NUMBER, "NACC"),
}


def event_of(kind, text):
    """One of the lister's elements in the words of `--format events`, or None."""
    if kind in ELEMENTS:
        pattern, word = ELEMENTS[kind]
        return " ".join([word, *re.search(pattern, text).groups()]).strip()
    if kind == "EXCEPTION":
        address, number = re.search(rf"addr:{NUMBER}.*num \({NUMBER}", text).groups()
        return f"EXC {number} {address}"
    if kind == "MEMTRANS":
        return "TX " + re.search("Start|Commit|Fail|Init", text)[0].upper()
    if kind == "PE_CONTEXT":
        level, bits = re.search(r"EL(\d)N; (\d+)-bit", text).groups()
        ids = (re.search(f"{name}={NUMBER}", text) for name in ("CTXTID", "VMID"))
        return f"CTX {level} NS {bits} " + " ".join(id[1] if id else "-" for id in ids)
    return None


class EncoderTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="upmu-test-"))
        self.addCleanup(shutil.rmtree, self.folder)


class OpenCsd(EncoderTest):
    def setUp(self):
        super().setUp()
        if not shutil.which("trc_pkt_lister"):
            self.skipTest("needs OpenCSD's trc_pkt_lister")

    def decode(self, *flags):
        command = ["trc_pkt_lister", "-ss_dir", self.folder, "-decode", "-logstdout", *flags]
        self.listing = subprocess.check_output(command, text=True, timeout=60, cwd=self.folder)
        elements = re.findall(r"ID:(\w+); OCSD_GEN_TRC_ELEM_(\w+)\((.*)", self.listing)
        elements.sort(key=lambda element: element[0])
        events = ((id, event_of(kind, text)) for id, kind, text in elements)
        return [f"{id:0>2} {event}" for id, event in events if event]

    def assert_follows_log(self, events, run):
        """Holds the decoded ranges against QEMU's log, with no help from the encoder."""
        log, at, start = run.log, 0, None
        known = set(log)
        for i, words in enumerate(line.split()[1:] for line in events):
            if words[0] == "TX":
                start, at = at, start if words[1] == "FAIL" else at
            elif words[0] == "NOPATH":
                at += int(words[3])
                self.assertEqual(log[at], int(words[2], 16))
            elif words[-1] in ("E", "N") and not words[0].startswith("ffff"):
                first, end, count = int(words[0], 16), int(words[1], 16), int(words[2])
                path = [address for address in range(first, end, 2) if address in known]
                if log[at : at + count] != path:
                    self.fail(f"event {i}, {words}, is not the log at {at}")
                at += count
        self.assertEqual(at, len(log))

    def test_decodes_each_feature_to_the_log(self):
        for subtest, recording, telltale in each_feature(self):
            with subtest:
                write_snapshot(recording, self.folder, raw=recording.tracers[0].features.is_ete)
                events = self.decode()
                self.assertTrue(telltale in self.listing, telltale)
                assert_same_lines(self, events, recording.events())
                if not recording.tracers[0].features.overflows:
                    self.assert_follows_log(events, *recording.processes.values())

    def test_interleaved_cpus(self):
        features = Features(**EVERYTHING)
        for system_wide, frame_syncs in (False, 0), (True, 7):
            with self.subTest(system_wide=system_wide):
                recording = crowd(features, kernel=kernel(), migrate=True, system_wide=system_wide)
                write_snapshot(recording, self.folder, frame_syncs=frame_syncs)
                events = self.decode(*["-tpiu"] * bool(frame_syncs))
                assert_same_lines(self, events, recording.events())

    def test_a_program_with_libraries(self):
        recording = Recording([linked()], [Features(return_stack=True)])
        write_snapshot(recording, self.folder)
        self.assertEqual(len(linked().images), 3)
        self.assert_follows_log(self.decode(), linked())

    def test_address_filters(self):
        filters = [tour().addresses_of(name) for name in ("sort", "draw")]
        recording = Recording([tour()], [Features(**EVERYTHING)], filters=filters)
        write_snapshot(recording, self.folder)
        assert_same_lines(self, self.decode(), recording.events())

    def test_a_long_trace_repeats_the_run(self):
        recording = Recording([tour()], [Features(return_stack=True)])
        repeats = write_snapshot(recording, self.folder, size=8000)
        self.assertGreater(repeats, 1)
        assert_same_lines(self, self.decode(), recording.events() * repeats)


class Perf(EncoderTest):
    def script(self, path, *flags):
        command = ["perf", "--buildid-dir", self.folder, "script", "-i", path, *flags]
        return subprocess.run(command, capture_output=True, text=True, timeout=60, cwd=self.folder)

    def setUp(self):
        super().setUp()
        try:
            options = subprocess.check_output(["perf", "version", "--build-options"], text=True)
            options += subprocess.getoutput("ldd $(command -v perf)")
        except (OSError, subprocess.CalledProcessError):
            self.skipTest("no working perf")
        if not re.search(r"libopencsd(: \[ on|.*=>)", options):
            self.skipTest("this perf was built without OpenCSD")

    def test_perf_finds_every_call(self):
        run = tour()
        # perf takes a call for an interrupt if one follows at once, so none may end a time slice.
        ends = (n for n in range(900, 1200) if not any(b.links for b in run.blocks[n - 1 :: n]))
        features = Features(context_id=True, timestamps=100)
        recording = Recording([run], [features], time_slice=next(ends))
        calls = [f"{b.addresses[-1]:x} => {b.to.address:x}" for b in run.blocks if b.links]
        for layout in (
            Layout(per_thread=True),
            Layout(per_thread=True, metadata=0, barriers=True),
            Layout(per_thread=True, zstd=True, build_ids="mmap"),
            Layout(round=3),
        ):
            with self.subTest(layout):
                write_perf_data(recording, self.folder / "perf.data", layout)
                result = self.script("perf.data", "--itrace=b", "-F", "flags,ip,addr")
                found = re.findall(r"^ +call +(\w+ =>) +(\w+)", result.stdout, re.M)
                self.assertEqual(result.returncode, 0, result.stderr)
                assert_same_lines(self, [" ".join(call) for call in found], calls)

    def test_perf_reads_the_build_ids_and_a_pipe(self):
        recording = Recording([tour()], [Features()])
        elf = tour().images[0].elf
        write_perf_data(recording, self.folder / "perf.data")
        listed = subprocess.check_output(["perf", "buildid-list"], text=True, cwd=self.folder)
        self.assertIn(f"{elf.build_id.hex()} {elf.path}", listed)
        write_perf_data(recording, self.folder / "piped", Layout(piped=True))
        result = self.script("piped", "--show-mmap-events", "--no-itrace")
        self.assertRegex(result.stdout, f"PERF_RECORD_MMAP2 1000/1000.* r-xp {elf.path}")
