# SPDX-License-Identifier: MIT
"""upmu stat --regions, and the report that UPMU_EVENTS asks for."""

import re
import resource
import subprocess

from stat_output import NOT_COUNTED, NOT_SUPPORTED
from support import FORMATS, NOBODY, MarkedTest

REQUESTS = ["--regions", "-e", "app:requests"]
HOSTILE = b'=a,"b"\x1b[2J\n\xff'


class Regions(MarkedTest):
    def check_nesting(self, **options):
        orders = "fire=1 +outer fire=20 +inner fire=300 touch=1000 -inner +inner -inner -outer"
        for name, flags in FORMATS.items():
            with self.subTest(name):
                output = self.stat_marked([*flags, *REQUESTS, "-e", "faults"], orders, **options)
                regions = [row.region for row in output.rows if row.event == "app:requests"]
                self.assertEqual(regions, [None, "outer", "inner"])
                counts = [output.value("app:requests", region) for region in regions]
                self.assertEqual(counts, [321, 320, 300])
                self.assertEqual([output.value("region:calls", r) for r in regions[1:]], [1, 2])
                self.assert_about(output.value("faults", "inner"), 1000)
                self.assertGreater(output.value("region:time", "inner"), 0)
                self.assertEqual(
                    output.value("region:self-time", "outer"),
                    output.value("region:time", "outer") - output.value("region:time", "inner"),
                )

    def test_nesting(self):
        self.check_nesting()

    def test_nesting_without_privilege(self):
        self.need_nobody()
        self.check_nesting(uid=NOBODY)

    def test_threads_are_added_up(self):
        output = self.stat_marked(["-j", *REQUESTS], "passes=1 thread=1 passes=20")
        row = output.row("app:requests", "pass")
        self.assertEqual((row.value, row.keys["threads"]), (21, 2))
        self.assertEqual(row.running_ns, output.value("region:time", "pass"))

    def test_by_thread(self):
        orders = "@main passes=1 thread=2 @worker passes=20 fork=2 @child passes=300"
        for name, flags in FORMATS.items():
            with self.subTest(name):
                output = self.stat_marked([*flags, *REQUESTS, "--per-thread"], orders)
                rows = output.rows_of("app:requests", "pass")
                self.assertEqual(
                    {re.fullmatch(r"(\w+)-\d+", row.place)[1]: row.value for row in rows},
                    {"main": 1, "worker": 20, "child": 300},
                )
                self.assertEqual(output.value("app:requests"), 321)

    def test_children_and_new_images_count_even_when_killed(self):
        orders = "+a fork=3 passes=2 -a die -a close exec passes=30"
        output = self.stat_marked(["-j", *REQUESTS], orders)
        self.assertEqual(output.value("region:calls", "pass"), 32)
        self.assertEqual(output.value("app:requests", "pass"), 32)
        self.assertEqual(output.value("region:calls", "a"), 1)
        self.assertEqual([row.event for row in output.rows if "mismatch" in row.keys["note"]], [])

    def test_a_program_that_sheds_its_environment_and_its_user(self):
        self.need_nobody()
        output = self.stat_marked(["-j", *REQUESTS], "clearenv close chdir nobody passes=3")
        self.assertEqual(output.value("app:requests", "pass"), 3)

    def test_only_calls_and_time(self):
        for flags in FORMATS.values():
            output = self.stat_marked([*flags, "--regions", "-n"], "+a sleep=20 -a")
            self.assertGreaterEqual(output.value("region:time", "a"), 20e6)

    def test_the_markers_own_cost_is_stated(self):
        output = self.stat_marked(["-j", *REQUESTS], "passes=100")
        inside = output.value("region:inside-cost")
        self.assertGreater(output.value("region:pair-cost"), inside)
        overhead = output.row("region:overhead", "pass")
        self.assertEqual(overhead.keys["quality"], "estimate")
        self.assertAlmostEqual(overhead.value, 100 * inside, delta=100)
        comments = self.stat_marked(REQUESTS, "passes=100").comments
        self.assertRegex("\n".join(comments), r"a begin and its end cost \d+ ns")

    def test_a_mismatched_end_is_named(self):
        orders = "+a +b -a -c +d"
        text = "\n".join(self.stat_marked(REQUESTS, orders).comments)
        self.assertIn("mismatched end: 'a' ended while 'b' was open within it, once", text)
        self.assertIn("mismatched end: 'c' ended without being open, once", text)
        self.assertIn("region 'd' was begun and not ended, once", text)
        for flags in (["-j"], ["-x", ","]):
            output = self.stat_marked([*flags, *REQUESTS], orders)
            self.assertEqual(output.value("region:mismatched", "b"), 1)
            self.assertEqual(output.value("region:unbegun", "c"), 1)
            self.assertEqual(output.value("region:unended", "d"), 1)
            self.assertEqual(output.rows_of("region:calls", "b"), [])

    def test_events_that_a_region_cannot_have(self):
        flags = ["-j", "--regions", "-e", "app:requests.*,app:requsts,app:requests.5"]
        output = self.stat_marked(flags, "+a key=5 -a")
        for event, fix in (("app:requests.*", "name one key"), ("app:requsts", "app:requests?")):
            self.assertEqual(output.value(event, "a"), NOT_SUPPORTED)
            self.assertIn(fix, output.row(event, "a").keys["note"])
        self.assertEqual(output.value("app:requests.5", "a"), 1)

    def test_an_event_that_is_defined_later_was_not_fired_before(self):
        for orders, count in (
            ("+a -a late=5", 0),
            ("thread=3 +a -a late=5", 0),
            ("thread=2 +a -a late=5 +a -a", 0),
            ("thread=2 +a -a +b late=5 -b", 0),
            ("thread=2 +a -a +a late=5 -a", 5),
            ("fork=2 +a -a +a late=5 -a", 5),
            ("+a -a thread=1 +unended late=5", 0),
        ):
            with self.subTest(orders):
                output = self.stat_marked(["-j", "--regions", "-e", "app:late,app:never"], orders)
                keys = output.row("app:late", "a").keys
                self.assertEqual((keys["value"], keys["quality"]), (count, "measured"))
                self.assertEqual(keys["note"], "")
                self.assertEqual(output.value("app:never", "a"), NOT_SUPPORTED)

    def test_a_program_without_markers(self):
        row = self.stat("-j", "--regions", "-n", "true").row("region:calls")
        self.assertEqual(row.value, NOT_COUNTED)
        self.assertIn("no region was counted", row.keys["note"])

    def test_intervals_add_up(self):
        for name, flags in FORMATS.items():
            with self.subTest(name):
                orders = "passes=1 sleep=100 passes=20 sleep=50 passes=300"
                output = self.stat_marked([*flags, "-I", 10, *REQUESTS], orders)
                for event in ("region:calls", "app:requests"):
                    self.assertEqual(sum(row.value for row in output.rows_of(event, "pass")), 321)

    def test_a_region_that_a_run_never_entered_is_zero_in_the_mean(self):
        script = f"{self.marked} +a -a; [ -e ran ] || {self.marked} passes=6; : >ran"
        output = self.stat("-j", "-r", 2, *REQUESTS, "--", "sh", "-c", script)
        self.assertEqual(output.value("region:calls", "a"), 1)
        for event in ("region:calls", "app:requests"):
            row = output.row(event, "pass")
            self.assertEqual((row.value, row.spread, row.keys["quality"]), (3, 100, "measured"))

    def test_beside_the_whole_machine(self):
        self.need_machine()
        for flags in FORMATS.values():
            output = self.stat_marked([*flags, "-a", "-A", *REQUESTS], "passes=3 fire=1")
            self.assertEqual(sum(row.value for row in output.rows_of("app:requests")), 4)
            self.assertEqual(output.value("app:requests", "pass"), 3)

    def test_passes_count_only_while_enabled(self):
        command = [self.marked, *"passes=1 +a wait -a passes=20 wait passes=300".split()]
        flags = ["-j", "-D", -1, *REQUESTS, "--", *command]
        running = self.start_stat(*flags, stdin=subprocess.PIPE, bufsize=0)
        self.await_marked(running.process)
        running.order(b"enable\n")
        self.resume_marked(running.process)
        running.order(b"disable\n")
        output = running.finish()[1]
        self.assertEqual(output.value("region:calls", "pass"), 20)
        self.assertEqual(output.value("app:requests"), 20)
        self.assertEqual([row.value for row in output.rows_of("region:calls", "a")], [])

    def test_hostile_names_stay_text(self):
        command = ["--", self.marked, b"@" + HOSTILE, b"+" + HOSTILE, b"-" + HOSTILE]
        command += [b"-" + HOSTILE]
        flags = [*REQUESTS, "--per-thread"]
        for more in ([], ["-I", 1000]):
            text = self.stat_text([*flags, *more, *command])
            self.assertNotIn("\x1b", text)
            self.assertGreaterEqual(text.count(r'=a,"b"\x1b[2J\x0a\xff'), 3)
        for more, name in (
            (["-j"], '=a,"b"\x1b[2J\n\ufffd'),
            (["-x", ","], '\'=a,"b"\\x1b[2J\n\\xff'),
        ):
            row = self.stat(*more, *flags, *command).row("region:calls", name)
            self.assertEqual(row.place.rpartition("-")[0], name)

    def test_damaged_totals_cannot_crash_it(self):
        for seed in range(10):
            with self.subTest(seed):
                orders = f"passes=5 thread=2 +a -a scribble={seed}"
                output = self.stat_marked(["-j", *REQUESTS], orders)
                self.assertEqual(output.value("app:requests"), 5)
                calls = [row.value for row in output.rows_of("region:calls", "pass")]
                self.assertIn(calls, ([5], []))

    def test_refusals(self):
        for flags, what in (
            (["-p", 1], "neither -p nor -t"),
            (["-i"], "-i"),
            (["--per-thread", "-r", 2], "-r"),
            (["-e", ",".join(["cs"] * 65)], "limits are 64"),
        ):
            self.assert_refused(["stat", "--regions", *flags, "echo", "ran"], 125, what)
        self.assert_refused(["stat", "--regions"], 125, "needs a command")

        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

        arguments = ["stat", "--regions", "echo", "ran"]
        self.assert_refused(arguments, 125, "regions' totals", "ulimit -f", preexec_fn=limit)


class ReportAtExit(MarkedTest):
    def report(self, orders, events="app:requests", env=None, **options):
        env = {"UPMU_EVENTS": events, **(env or {})}
        result = self.execute([self.marked, *orders], env=env, **options)
        self.assertEqual((result.returncode, result.stdout), (0, ""))
        return result.stderr

    def numbers(self, text, event):
        return [int(n) for n in re.findall(rf"^ +(\d+) +{event} +# measured, task", text, re.M)]

    def check_report(self, **options):
        orders = "passes=1 thread=1 passes=20 +a touch=1000 -a -b".split()
        text = self.report(orders, "app:requests,page-faults", **options)
        self.assertIn("\n pass, on 2 threads:\n", text)
        self.assertEqual(self.numbers(text, "app:requests"), [21, 1, 20, 0])
        self.assert_about(self.numbers(text, "page-faults")[-1], 1000)
        self.assertRegex(text, r"a begin and its end cost \d+ ns")
        self.assertIn("mismatched end: 'b' ended without being open", text)

    def test_by_region_and_thread(self):
        self.check_report()

    def test_without_privilege(self):
        self.need_nobody()
        self.check_report(uid=NOBODY)

    def test_silent_unless_asked_and_marked(self):
        self.assertEqual(self.execute([self.marked, "passes=1"]).stderr, "")
        self.assertEqual(self.report(["fire=1"]), "")

    def test_lists_as_people_type_them(self):
        self.assertEqual(self.numbers(self.report(["passes=2"], ""), "region:calls"), [2])
        for events in (" app:requests , cs ", "cs,app:requests\r", "app:requests\n"):
            with self.subTest(events):
                text = self.report(["passes=2"], events)
                self.assertEqual(self.numbers(text, "app:requests"), [2], text)

    def test_a_bad_list_leaves_calls_and_time(self):
        text = self.report(["passes=2"], "page-fault")
        self.assertIn("did you mean page-faults?", text)
        self.assertEqual(self.numbers(text, "region:calls"), [2])

    def test_each_process_has_its_own_file(self):
        orders = "passes=1 chdir fork=1 passes=20".split()
        self.assertEqual(self.report(orders, env={"UPMU_REPORT": "report-%p"}), "")
        texts = [path.read_text() for path in self.folder.glob("report-[0-9]*")]
        self.assertEqual(sorted(self.numbers(text, "region:calls") for text in texts), [[1], [20]])

    def test_a_file_that_cannot_be_written_loses_nothing(self):
        text = self.report(["passes=2"], env={"UPMU_REPORT": "missing/report"})
        self.assertIn("cannot write the report", text)
        self.assertEqual(self.numbers(text, "region:calls"), [2])

    def test_upmu_stat_comes_first(self):
        arguments = ["stat", "-o", "counts", *REQUESTS, self.marked, "passes=1"]
        self.assertEqual(self.run_upmu(*arguments, env={"UPMU_EVENTS": "cs"}).stderr, "")

    def test_hostile_names_stay_text(self):
        marks = [b"+" + HOSTILE, b"-" + HOSTILE]
        text = self.report([*marks, "thread=3", b"@" + HOSTILE, *marks, marks[1]])
        self.assertNotIn("\x1b", text)
        self.assertEqual(text.count(r'=a,"b"\x1b[2J\x0a\xff'), 3)
