# SPDX-License-Identifier: MIT
"""upmu stat beside perf stat: the same counts, and output that one parser reads."""

import os
import re
import shutil
import statistics

from stat_output import NOT_SUPPORTED, parse
from support import CPUS, FORMATS, NOBODY, CountingTest, perf_version

EVENTS = ["-e", "task-clock,page-faults,cs"]


class SameCounts(CountingTest):
    def setUp(self):
        super().setUp()
        self.need_perf()

    def faults(self, command, tool, uid):
        flags = ["-x", ",", "-e", "page-faults,task-clock", "--", *command]
        runs = [self.stat(*flags, tool=tool, uid=uid) for _ in range(3)]
        self.assertGreater(runs[0].value("task-clock"), 0)
        faults = statistics.median(run.value("page-faults") for run in runs)
        return faults, runs[0].row("page-faults").event

    def assert_agree(self, command, uid, least, tolerance=0.03):
        theirs, their_name = self.faults(command, "perf", uid)
        ours, our_name = self.faults(command, self.upmu, uid)
        self.assertGreater(theirs, least)
        self.assertAlmostEqual(ours, theirs, delta=tolerance * theirs)
        self.assertEqual(our_name, their_name)
        return ours

    def check_compile(self, uid):
        compiler = shutil.which("cc", path=os.defpath)
        if not compiler:
            self.skipTest("no C compiler")
        (self.folder / "a.c").write_text('#include <stdio.h>\nint main() { puts("a"); }\n')
        (self.folder / "a.c").chmod(0o644)
        self.assert_agree([compiler, "-O2", "-o", "a", "a.c"], uid, 1000)

    def check_threads(self, uid):
        self.assert_agree([self.workload, "threads", 4, 2000], uid, 8000, 0.01)

    def check_pipeline(self, uid):
        script = f"{self.workload} touch 1000 | seq 100000 | sort -r --parallel=1 | wc -l"
        self.assert_agree(["sh", "-c", script], uid, 1000)

    def check_pages(self, uid):
        faults = self.assert_agree([self.workload, "touch", 20000], uid, 20000, 0.01)
        self.assertAlmostEqual(faults, 20000, delta=200)

    def test_compile(self):
        self.check_compile(None)

    def test_threads(self):
        self.check_threads(None)

    def test_pipeline(self):
        self.check_pipeline(None)

    def test_20000_pages(self):
        self.check_pages(None)

    def test_compile_unprivileged(self):
        self.need_nobody()
        self.check_compile(NOBODY)

    def test_threads_unprivileged(self):
        self.need_nobody()
        self.check_threads(NOBODY)

    def test_pipeline_unprivileged(self):
        self.need_nobody()
        self.check_pipeline(NOBODY)

    def test_20000_pages_unprivileged(self):
        self.need_nobody()
        self.check_pages(NOBODY)

    def test_cpu_time_of_one_run(self):
        """perf runs upmu, so that both see the same run however loaded the machine is."""
        inner = [self.upmu, "stat", "-j", "-o", "inner", "-e", "task-clock"]
        flags = ["-x", ",", "-e", "task-clock", "--", *inner, self.workload, "touch", 100000]
        theirs = self.stat(*flags, tool="perf").value("task-clock")
        ours = parse((self.folder / "inner").read_text(), ["-j"]).value("task-clock")
        self.assertLess(ours, theirs)
        self.assertGreater(ours, theirs / 2)


def is_unsupported(row):
    """Without privilege migrations cannot be counted, which perf shows as 0."""
    return row.value == NOT_SUPPORTED and (os.geteuid() == 0 or row.event != "cpu-migrations")


def shape(output):
    """All that does not change from run to run."""
    first = [row for row in output.rows if row.interval == output.rows[0].interval]
    return {
        "heading": output.heading,
        "times": list(output.times),
        "column titles": [line for line in output.comments if " counts unit " in line][:1],
        "rows": [
            (
                row.interval is not None,
                row.place,
                is_unsupported(row) or row.cpu_count,
                row.unit,
                row.event.removesuffix(":u"),
                row.cgroup,
            )
            for row in first
        ],
    }


class SameOutput(CountingTest):
    def setUp(self):
        super().setUp()
        self.need_perf()
        if perf_version() != (6, 1):
            self.skipTest("the formats are those of perf 6.1, and later ones differ")

    def assert_same(self, *flags):
        for name, format_flags in FORMATS.items():
            with self.subTest(name):
                theirs = self.stat(*format_flags, *flags, tool="perf")
                ours = self.stat(*format_flags, *flags)
                self.assertEqual(shape(ours), shape(theirs))
                self.assertTrue(ours.rows or "-n" in flags)
                # An interval in which the task never ran has no rates, and runs differ in those.
                idle = {row.interval for row in ours.rows_of("task-clock") if row.value == 0}
                for our_row, their_row in zip(ours.rows, theirs.rows):
                    if our_row.interval is None or our_row.interval not in idle:
                        self.assert_same_details(our_row, their_row)

    def assert_same_details(self, ours, theirs):
        if theirs.metric_unit and ours.value != NOT_SUPPORTED and "_time" not in ours.event:
            self.assertEqual(ours.metric_unit.lstrip("KMG"), theirs.metric_unit.lstrip("KMG"))
        count = len(theirs.keys)
        self.assertEqual(
            [(key, type(value)) for key, value in ours.keys.items()][:count],
            [(key, type(value)) for key, value in theirs.keys.items()],
        )

    def need_one_kind_of_core(self):
        if os.path.exists("/sys/bus/event_source/devices/cpu/events/slots") or os.path.exists(
            "/sys/bus/event_source/devices/cpu_core"
        ):
            self.skipTest("perf has other default events on this CPU")

    def test_default_events(self):
        self.need_one_kind_of_core()
        self.assert_same("--", "true")

    def test_detailed(self):
        self.need_one_kind_of_core()
        for flag in ("-d", "-dd", "-ddd"):
            self.assert_same(flag, "--", "true")

    def test_default_events_of_the_machine(self):
        self.need_machine()
        self.need_one_kind_of_core()
        self.assert_same("-a", "--", "true")

    def test_tool_events(self):
        self.assert_same("-e", "duration_time,user_time,system_time", "--", "true")

    def test_repeat(self):
        self.assert_same(*EVENTS, "-r", "3", "--", "true")

    def test_null(self):
        self.assert_same("-n", "--", "true")
        self.assert_same("-n", "-r", "2", "--", "true")

    def test_interval(self):
        self.assert_same(*EVENTS, "-I", "20", "--", "sleep", "0.05")

    def test_delay(self):
        self.assert_same(*EVENTS, "-D", "10", "--", "sleep", "0.1")

    def test_cpu_list(self):
        self.need_machine()
        self.assert_same(*EVENTS, "-C", CPUS[0], "--", "true")

    def test_each_split_of_the_machine(self):
        self.need_machine()
        for split in ("-A", "--per-core", "--per-die", "--per-socket", "--per-node"):
            with self.subTest(split):
                self.assert_same("-e", "cpu-clock,cs,node-prefetch-misses", "-a", split, "true")
                self.assert_same(*EVENTS, "-a", split, "-I", "20", "--interval-count", "1")

    def test_running_tasks(self):
        pid = self.start_spinner().pid
        self.assert_same(*EVENTS, "-p", pid, "--", "sleep", "0.02")
        self.assert_same(*EVENTS, "-t", pid, "--", "sleep", "0.02")
        self.assert_same(*EVENTS, "-p", pid, "--per-thread", "--", "sleep", "0.02")
        self.assert_same(*EVENTS, "-p", pid, "--per-thread", "-I", "20", "--interval-count", "1")

    def test_cgroups(self):
        first, folder = self.make_cgroup("a")
        second, _ = self.make_cgroup("b")
        (folder / "cgroup.procs").write_text(str(self.start_spinner().pid))
        for flags in (
            ["-G", first],
            ["-G", f"{first},,{second}"],
            ["-G", first, "-r", "2"],
            ["--for-each-cgroup", f"{second},{first}"],
            ["--for-each-cgroup", f"{first}$"],
        ):
            with self.subTest(flags):
                self.assert_same(*EVENTS, "-a", *flags, "--", "sleep", "0.02")

    def test_the_table_has_the_same_columns_and_blank_lines(self):
        def skeleton(text):
            lines = [line.rstrip() for line in text.split("\n")[1:]]
            return [re.sub(r" *\d[\d.]*", lambda m: "9" * len(m[0]), line) for line in lines]

        self.need_machine()
        pid = self.start_spinner().pid
        for flags in (
            ["true"],
            ["-a", "-A", "true"],
            ["-a", "--per-core", "true"],
            ["-a", "--per-die", "true"],
            ["-a", "--per-socket", "-I", "20", "--interval-count", "1"],
            ["-p", pid, "--per-thread", "sleep", "0.1"],
        ):
            with self.subTest(flags):
                flags = ["-e", "cpu-clock", *flags]
                theirs = self.stat_text(flags, tool="perf")
                self.assertEqual(skeleton(self.stat_text(flags)), skeleton(theirs))

    def test_every_flag_of_perf_is_taken_or_refused_by_name(self):
        help_text = self.execute(["perf", "stat", "-h"]).stderr
        flags = re.findall(r"^ {4}(?:(-\w), |    )(--[a-z-]+)", help_text, re.M)
        self.assertGreater(len(flags), 40)
        for flag in filter(None, sum(flags, ())):
            with self.subTest(flag):
                result = self.execute([self.upmu, "stat", flag, "--help", "--help"])
                self.assertNotRegex(result.stderr, "unknown option|ambiguous")
