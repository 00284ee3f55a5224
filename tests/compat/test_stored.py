# SPDX-License-Identifier: MIT
"""The lines and the recording that release 0.1 wrote open with every value."""

import collections
import hashlib
import shutil

from exporting import ServeTest
from kept import SAMPLES, objects, sample_lines
from report_support import ReportTest
from support import CommandTest

WHOSE = "region thread cpu core die socket node key kind pid tid cgroup".split()


def samples_in(*folders):
    names = [f"{path.parent.name}/{path.name}" for path in sorted(SAMPLES.glob("*/*.jsonl"))]
    return [name for name in names if name.startswith(folders)]


class Report(ReportTest):
    def opened(self, name):
        figures, lines = self.report_on([SAMPLES / name]), sample_lines(name)
        (file,) = figures["files"]
        self.assertEqual((file["records"], file["skipped"], self.said), (len(lines), "", ""))
        return figures, lines

    def test_each_count_of_stat_and_top(self):
        self.assertGreaterEqual(len(samples_in("stat/", "top/")), 13)
        for name in samples_in("stat/", "top/"):
            with self.subTest(name):
                figures, lines = self.opened(name)
                shown = collections.Counter(
                    (measure["source"], measure["unit"], part["total"], part["flaws"] == 0)
                    for measure in figures["measures"]
                    for part in [measure.get("whole"), *measure["consumers"]]
                    if part
                )
                rows = collections.defaultdict(list)
                for line in lines:
                    rows[(line["event"], *map(line.get, WHOSE))].append(line)
                stored = collections.Counter()
                for first, *rest in rows.values():
                    total = sum((line["value"] for line in rest), first["value"] or 0)
                    total = None if first["value"] is None else total
                    is_measured = first["quality"] == "measured"
                    stored[first["source"], first["unit"], total, is_measured] += 1
                self.assertEqual(stored - shown, collections.Counter(), shown)

    def test_each_decision_and_rate_of_sched(self):
        self.assertGreaterEqual(len(samples_in("sched/")), 3)
        for name in samples_in("sched/"):
            with self.subTest(name):
                figures, lines = self.opened(name)
                marks = [mark for lane in figures["lanes"] for mark in lane["marks"]]
                chart = figures["charts"][0]
                rates = dict(zip(chart["ends"], chart["lines"][0]["greatest"]))
                for line in lines[1:]:
                    if line["action"] == "resume":
                        self.assertIn(line["time"], [mark[1] for mark in marks])
                    elif line["action"] != "sample":
                        reasons = [mark[4] for mark in marks if mark[0] == line["time"]]
                        self.assertIn(line["reason"], "\n".join(reasons))
                    elif line["time"] in rates:
                        self.assertAlmostEqual(rates.pop(line["time"]) / line["rate"], 1, places=3)
                self.assertEqual((rates, len(chart["ends"]) > 1), ({}, True))


class Serve(ServeTest):
    def test_each_decision_is_counted(self):
        self.need_machine()
        for name in samples_in("sched/"):
            with self.subTest(name):
                log = shutil.copy(SAMPLES / name, self.folder)
                page = self.serve("-e", "faults", "--sched-log", log).fresh()
                actions = collections.Counter(line["action"] for line in sample_lines(name))
                del actions["sample"]
                self.assertEqual(page.by("upmu_sched_decisions_total", "action"), actions)
                self.assertEqual(page.value("upmu_sched_damaged_lines_total"), 0)


class Recording(CommandTest):
    FOLDER = SAMPLES / "recording"

    def output(self, *arguments):
        data = self.FOLDER / "perf.data"
        result = self.run_upmu("trace", *arguments, "--symfs", self.FOLDER, data)
        self.assertEqual(result.stderr, "")
        return result.stdout

    def test_every_range_and_branch(self):
        for line in (self.FOLDER / "decoded.sha256").read_text().splitlines():
            digest, form = line.split()
            text = self.output("decode", "--format", form)
            self.assertEqual(hashlib.sha256(text.encode()).hexdigest(), digest, form)

    def test_the_totals(self):
        def totals(text):
            return {tuple(line.split()[:2]) for line in text.splitlines()}

        today = totals(self.output("decode", "--format", "summary"))
        self.assertEqual(totals((self.FOLDER / "summary.txt").read_text()) - today, set())

    def test_each_function(self):
        today, sample = objects(self.output("report", "-j")), sample_lines("recording/report.jsonl")
        self.assertEqual(len(today), len(sample))
        for new, old in zip(today, sample):
            self.assertLessEqual(old.items(), new.items())
