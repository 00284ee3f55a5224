# SPDX-License-Identifier: MIT
"""`upmu trace decode` turns generated trace back into the log, with one thread and with several."""

import dataclasses

from encoder.features import Features
from encoder.perf_data import Layout, write_perf_data
from encoder.recording import Recording
from encoder.snapshot import write_snapshot
from generated import EVERYTHING, FEATURES, TraceTest, assert_same_lines, crowd, each_feature
from generated import kernel, linked, path_of, tour
from support import PATIENCE

# Debian's OpenCSD ignores the commits, so only upmu is given these.
COMMITTING_CYCLE_COUNTS = {"speculation": 20, "cycle_counts": 6, "commits_in_cycle_counts": True}
LONG = 3 << 20  # bytes: enough for threads to split a stream


class DecodingTest(TraceTest):
    def assert_decodes(self, path, expected, *flags, **options):
        """perf.data has many buffers, so the lines are compared ID by ID."""
        for threads in 1, 3:
            command = ["trace", "decode", "--format=events", f"--threads={threads}", *flags, path]
            lines = self.run_upmu(*command, **options).stdout.splitlines()
            assert_same_lines(self, sorted(lines, key=lambda line: line[:2]), expected)


class Snapshots(DecodingTest):
    def test_each_feature(self):
        features = {**FEATURES, "commits in cycle counts": (COMMITTING_CYCLE_COUNTS, "")}
        for subtest, recording, _ in each_feature(self, features):
            with subtest:
                write_snapshot(recording, self.folder, raw=recording.tracers[0].features.is_ete)
                self.assert_decodes(self.folder, recording.events())

    def test_cpus_with_different_tracers(self):
        features = [Features(**FEATURES[name][0]) for name in ("plain", "everything", "vmid")]
        runs = [tour("A64"), tour("T32"), linked()]
        runs[0] = runs[0].moved(0x7F0000000000)
        recording = Recording(runs, features, time_slice=700, migrate=True, kernel=kernel())
        for layout in {}, {"raw": True}, {"frame_syncs": 5}:
            with self.subTest(layout):
                write_snapshot(recording, self.folder, **layout)
                self.assert_decodes(self.folder, recording.events())

    def test_threads_split_a_long_stream_at_any_sync(self):
        for changes in {}, {"return_stack": False}, COMMITTING_CYCLE_COUNTS:
            with self.subTest(changes):
                features = Features(**{**EVERYTHING, **changes})
                recording = Recording([tour("T32")], [features], kernel=kernel())
                repeats = write_snapshot(recording, self.folder, size=LONG)
                expected = "".join(line + "\n" for line in recording.events()).encode() * repeats
                for threads in 1, 4:
                    flags = "--format=events", f"--threads={threads}", self.folder
                    process = self.start([self.upmu, "trace", "decode", *flags])
                    found = process.communicate(timeout=PATIENCE)[0]
                    self.assertEqual(process.returncode, 0)
                    if found != expected:
                        assert_same_lines(self, found.splitlines(), expected.splitlines())


class PerfData(DecodingTest):
    def test_each_layout(self):
        """Two of the processes have different code at the same addresses."""
        path = self.folder / "perf.data"
        features = Features(context_id=True, timestamps=50, interrupts=200, sync_period=300)
        for layout in (
            Layout(),
            Layout(metadata=0, barriers=True),
            Layout(metadata=2, raw=True, build_ids="mmap", round=5),
            Layout(metadata=2, per_thread=True, build_ids="none"),
            Layout(zstd=True, round=100),
            Layout(piped=True),
            Layout(metadata=2, piped=True, zstd=True, per_thread=True),
        ):
            with self.subTest(layout):
                version = "ete" if layout.raw else "4.2"
                chosen = dataclasses.replace(features, version=version)
                trace_ids = (5, 3, 1) if layout.metadata == 2 else None
                recording = crowd(chosen, apart=False, migrate=True, trace_ids=trace_ids)
                write_perf_data(recording, path, layout)
                self.assert_decodes(path, recording.events())

    def test_each_way_of_telling_processes_apart(self):
        for switches, system_wide in (
            ({"context_id": True}, True),
            ({"vmid": True, "version": "4.4"}, True),
            (EVERYTHING, True),
            ({}, False),
        ):
            with self.subTest(switches):
                schedule = {"system_wide": system_wide, "kernel": kernel()}
                recording = crowd(Features(**switches), 2, apart=False, **schedule)
                write_perf_data(recording, self.folder / "perf.data")
                vmlinux = path_of(kernel())
                self.assert_decodes("perf.data", recording.events(), "--vmlinux", vmlinux)

    def test_libraries_through_a_pipe(self):
        recording = Recording([linked()], [Features(return_stack=True)])
        write_perf_data(recording, self.folder / "perf.data", Layout(piped=True, zstd=True))
        script = 'cat perf.data | "$0" trace decode --format=ranges -'
        result = self.execute(["sh", "-c", script, self.upmu])
        assert_same_lines(self, result.stdout.splitlines(), recording.ranges())
