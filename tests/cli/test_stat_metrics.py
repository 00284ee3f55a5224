# SPDX-License-Identifier: MIT
"""upmu stat --metric."""

from stat_output import NOT_COUNTED, NOT_SUPPORTED
from support import CPUS, FORMATS, NOBODY, MarkedTest

SHARE = "share=100 * app:requests.404 / app:requests"


class Metrics(MarkedTest):
    def test_it_follows_the_events_that_it_adds(self):
        for name, flags in FORMATS.items():
            with self.subTest(name):
                output = self.stat_marked([*flags, "--metric", SHARE], "key=404 fire=7")
                self.assertEqual(
                    [(row.event, row.value) for row in output.rows],
                    [("app:requests.404", 1), ("app:requests", 8), ("share", 12.5)],
                )

    def check_faults_a_request(self, **options):
        flags = ["-j", "-e", "app:requests", "--metric", "each=page-faults/app:requests"]
        output = self.stat_marked(flags, "fire=10 touch=1000", **options)
        events = [row.event for row in output.rows]
        self.assertEqual(events, ["app:requests", "page-faults", "each"])
        self.assertAlmostEqual(output.value("each"), output.value("page-faults") / 10)
        self.assertEqual(output.row("each").keys["source"], "page-faults/app:requests")
        return output.row("each").keys

    def test_faults_a_request(self):
        self.assertEqual(self.check_faults_a_request()["quality"], "measured")

    def test_without_privilege_it_has_its_inputs_note(self):
        self.need_nobody()
        self.assertIn("user space only", self.check_faults_a_request(uid=NOBODY)["note"])

    def test_negative_and_small_values(self):
        metrics = ["--metric", "less=1 - app:requests", "--metric", "tiny=1e-9/app:requests"]
        for flags in FORMATS.values():
            output = self.stat_marked([*flags, *metrics], "fire=8000")
            self.assertEqual(output.value("less"), -7999)
            tiny = output.row("tiny")
            self.assertAlmostEqual(tiny.keys.get("value", tiny.value) * 1e13, 1.25)

    def test_each_key_stands_for_their_sum(self):
        metric = "keyed='app:requests.*'/app:requests"
        output = self.stat_marked(["-j", "--metric", metric], "key=1 key=2 fire=6")
        self.assertEqual(output.value("keyed"), 0.25)
        self.assertNotIn("key", output.row("keyed").keys)

    def test_a_key_that_has_a_row_gets_no_second(self):
        every = ["--metric", "all='app:requests.*'"]
        for flags in ["-e", "app:requests.*"], every, [*every, "-r", 2]:
            for fired, share in ("key=404", 50), ("key=7", 0):
                output = self.stat_marked(["-j", "--metric", SHARE, *flags], f"key=200 {fired}")
                self.assertEqual(len(output.rows_of("app:requests.404")), 1)
                self.assertEqual(output.value("share"), share)

    def test_dividing_by_zero_gives_no_value(self):
        metric = ["--metric", "each=app:requests/app:errors"]
        for flags in FORMATS.values():
            output = self.stat_marked([*flags, *metric], "fire=1")
            self.assertEqual(output.value("each"), NOT_COUNTED)
        keys = self.stat_marked(["-j", *metric], "fire=1").row("each").keys
        self.assertEqual((keys["value"], keys["quality"]), (None, "unavailable"))
        self.assertIn("divide by zero: app:errors is 0", keys["note"])

    def test_an_unavailable_input_gives_its_reason(self):
        row = self.stat_marked(["-j", "--metric", "none=0*app:requsts"], "fire=1").row("none")
        self.assertEqual((row.value, row.keys["value"]), (NOT_SUPPORTED, None))
        self.assertIn("did you mean app:requests?", row.keys["note"])

    def test_it_has_the_worst_quality_of_its_inputs(self):
        metrics = ["--metric", "cost=region:overhead/region:calls", "--metric", "one=region:calls"]
        output = self.stat_marked(["-j", "--regions", *metrics], "passes=5")
        self.assertEqual(output.row("cost", "pass").keys["quality"], "estimate")
        self.assertEqual(output.row("one", "pass").keys["quality"], "measured")
        output = self.stat_marked(["--regions", *metrics], "passes=5")
        self.assertIn("estimate", output.row("cost", "pass").comment)

    def test_each_interval_has_its_own(self):
        flags = ["-j", "-I", 10, "--metric", "twice=2*app:requests"]
        output = self.stat_marked(flags, "fire=1 sleep=100 fire=10 sleep=50")
        counts, metrics = (
            [(row.interval, row.keys["value"]) for row in output.rows_of(event)]
            for event in ("app:requests", "twice")
        )
        self.assertEqual(metrics, [(end, count and 2 * count) for end, count in counts])
        self.assertEqual(sum(value or 0 for _, value in metrics), 22)

    def test_each_cpu_has_its_own(self):
        self.need_machine()
        command = ["taskset", "-c", CPUS[-1], self.marked, "fire=4", "key=404"]
        metrics = ["--metric", "inverse=1/app:requests", "--metric", SHARE]
        output = self.stat("-j", "-a", "-A", *metrics, "--", *command)
        inverses = {row.place: row.value for row in output.rows_of("inverse")}
        self.assertEqual(inverses.pop(f"CPU{CPUS[-1]}"), 0.2)
        self.assertLessEqual(set(inverses.values()), {NOT_COUNTED})
        self.assertEqual({row.value for row in output.rows_of("share")}, {NOT_COUNTED})
        self.assertIn("cannot be split", output.rows_of("share")[0].keys["note"])

    def test_each_thread_has_its_own(self):
        workload = self.start_obedient("first", "second")
        flags = ["-j", "--per-thread", "-p", workload.pid, "--metric", "half=faults/2"]
        running = self.start_stat(*flags)
        workload.order(1, 1000)
        running.order(b"stop\n")
        output = running.finish()[1]
        halves = {row.place: row.value for row in output.rows_of("half")}
        self.assertEqual(halves, {row.place: row.value / 2 for row in output.rows_of("faults")})
        self.assertGreater(len(halves), 1)
        self.assert_about(max(halves.values()), 500)

    def test_each_cgroup_has_its_own(self):
        (busy, folder), (idle, _) = self.make_cgroup("busy"), self.make_cgroup("idle")
        script = f"echo $$ >{folder}/cgroup.procs; exec {self.marked} touch=1000"
        flags = ["-j", "--for-each-cgroup", f"{busy},{idle}", "--metric", "half=faults/2"]
        output = self.stat(*flags, "--", "sh", "-c", script)
        halves = {row.cgroup: row.value for row in output.rows_of("half")}
        self.assertEqual(halves, {row.cgroup: row.value / 2 for row in output.rows_of("faults")})
        self.assertEqual(halves[idle], 0)
        self.assertGreaterEqual(halves[busy], 500)

    def test_under_repetition_it_comes_from_the_means(self):
        script = f"{self.marked} key=404; [ -e ran ] || {self.marked} fire=6; : >ran"
        for flags in FORMATS.values():
            (self.folder / "ran").unlink(missing_ok=True)
            output = self.stat(*flags, "-r", 2, "--metric", SHARE, "--", "sh", "-c", script)
            self.assertEqual((output.value("share"), output.row("share").spread), (25, None))

    def test_each_region_has_its_own(self):
        metrics = ["--metric", SHARE, "--metric", "each=app:requests/region:calls"]
        for flags in FORMATS.values():
            orders = "+a key=404 -a +a fire=3 -a +b -b fire=6"
            output = self.stat_marked([*flags, "--regions", *metrics], orders)
            shares = [output.value("share", region) for region in (None, "a", "b")]
            self.assertEqual(shares, [10, 25, NOT_COUNTED])
            self.assertEqual((output.value("each", "a"), output.rows_of("each")), (2, []))

    def test_refusals_come_before_the_command(self):
        for flags, what, fix in (
            (["x=page-fault/2"], "page-fault", "did you mean page-faults?"),
            (["x=cs-faults"], "cs-faults", "spaces around"),
            (["page-faults/cs"], "column", "ipc=instructions/cycles"),
            (["x=(cs"], "column", ""),
            (["x="], "column", ""),
            (["x=" + "(" * 1000 + "cs" + ")" * 1000], "column", ""),
            (["x=region:calls"], "only regions", "--regions"),
            (["x=region:cals", "--regions"], "no value of that name", "region:calls"),
            (["x=cs", "--metric", "x=faults"], "two metrics", "rename"),
            (["cs=2*cs"], "a metric and an event", "rename"),
            (["cs=faults", "-e", "cs"], "a metric and an event", "rename"),
        ):
            with self.subTest(flags[0][:30]):
                self.assert_refused(["stat", "--metric", *flags, "echo", "ran"], 125, what, fix)
