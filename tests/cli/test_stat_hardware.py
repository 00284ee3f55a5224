# SPDX-License-Identifier: MIT
"""Metrics and multiplexing, with workloads/pretend_pmu.c in place of a core PMU."""

import os

from stat_output import NOT_COUNTED
from support import FORMATS, CountingTest


class PretendedPmu(CountingTest):
    def count(self, *flags, running_ns=3000):
        pmu = "sys/bus/event_source/devices/cpu"
        files = {f"{pmu}/type": 4, f"{pmu}/format/event": "config:0-7"}
        files[f"{pmu}/events/stalled-cycles-frontend"] = "event=1"
        self.upmu = os.environ["UPMU_PRETEND_PMU"]
        env = {"PRETEND_RUNNING_NS": str(running_ns)}
        return self.stat("--root", self.make_root(files), *flags, "true", env=env)

    def test_ratios_in_every_format(self):
        expected = {
            "instructions": (2.5, "insn per cycle"),
            "stalled-cycles-frontend": (30, "frontend cycles idle"),
            "branch-misses": (2.5, "of all branches"),
            "L1-dcache-load-misses": (1, "of all L1-dcache accesses"),
            "L1-icache-load-misses": (2, "of all L1-icache accesses"),
            "LLC-load-misses": (3, "of all LL-cache accesses"),
            "dTLB-load-misses": (4, "of all dTLB cache accesses"),
            "iTLB-load-misses": (5, "of all iTLB cache accesses"),
        }
        for flags in FORMATS.values():
            output = self.count(*flags, "-dd")
            rows = {event: output.row(event) for event in expected}
            self.assertEqual(
                {event: (row.metric, row.metric_unit) for event, row in rows.items()}, expected
            )

    def test_gigahertz(self):
        output = self.count("-j", "-e", "cpu-cycles,task-clock")
        self.assertEqual(output.rows[0].metric_unit, "GHz")
        self.assertAlmostEqual(output.rows[0].metric, 1e-3 / output.value("task-clock"), places=5)

    def test_a_ratio_needs_both_events_at_the_same_level(self):
        rows = self.count(
            "-j", "-e", "instructions:u,cycles:uk,cache-misses:u,cache-references:u"
        ).rows
        self.assertEqual([row.metric for row in rows], [None, None, 12.5, None])

    def test_a_third_of_the_time_is_scaled_and_marked(self):
        table, csv, json = (
            self.count(*flags, "-e", "cycles:u", running_ns=1000).rows[0]
            for flags in FORMATS.values()
        )
        for row in (table, csv, json):
            self.assertEqual((row.value, row.percent), (3000, 33.33))
        self.assertIn("scaled", table.comment)
        self.assertEqual((json.keys["quality"], json.running_ns), ("scaled", 1000))

    def test_the_mean_of_scaled_runs_is_scaled(self):
        row = self.count("-j", "-r", "2", "-e", "cycles:u", running_ns=1000).rows[0]
        self.assertEqual((row.value, row.percent, row.keys["quality"]), (3000, 33.33, "scaled"))

    def test_no_scale_gives_the_raw_count_and_says_so(self):
        row = self.count("-j", "--no-scale", "-e", "cycles:u", running_ns=1000).rows[0]
        self.assertEqual((row.value, row.percent, row.keys["quality"]), (1000, 33.33, "measured"))
        self.assertIn("only the time", row.keys["note"])

    def test_an_event_that_never_ran_is_not_counted(self):
        output = self.count("-e", "cycles:u", running_ns=0)
        self.assertEqual((output.rows[0].value, output.rows[0].percent), (NOT_COUNTED, 0))
        self.assertRegex(output.comments[-1], r"^# \[1\] .+")
        self.assertIsNone(self.count("-j", "-e", "cycles:u", running_ns=0).rows[0].keys["value"])

    def test_a_count_keeps_all_64_bits(self):
        self.assertEqual(self.count("-j", "-e", "bus-cycles").rows[0].keys["value"], 2**60 + 1)
