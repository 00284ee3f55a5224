# SPDX-License-Identifier: MIT
"""Whose activity upmu stat counts, and how it splits the rows."""

import os
import shutil
import signal

from stat_output import NOT_SUPPORTED, parse
from support import CPUS, NOBODY, CountingTest, online_cpus

FAULTS = ["-j", "-e", "page-faults"]


class Commands(CountingTest):
    def test_children_and_threads_are_counted(self):
        script = f"{self.workload} touch 1000; {self.workload} threads 2 1000"
        self.assert_about(self.stat(*FAULTS, "sh", "-c", script).value("page-faults"), 3000, 600)

    def test_no_inherit_leaves_them_out(self):
        script = f"{self.workload} touch 3000; true"
        self.assert_about(self.stat(*FAULTS, "-i", "sh", "-c", script).value("page-faults"), 1)

    def test_options_after_the_command_are_the_commands(self):
        result = self.run_upmu("stat", "-n", "--quiet", "echo", "-j", "--help")
        self.assertEqual(result.stdout, "-j --help\n")

    def test_event_lists_add_up_in_order(self):
        rows = self.stat("-j", "-e", "cs,faults", "--event={task-clock,minor-faults}", "true").rows
        self.assertEqual(
            [row.event for row in rows], ["cs", "faults", "task-clock", "minor-faults"]
        )

    def test_all_user_and_all_kernel_split_the_faults(self):
        self.need_machine()
        command = [self.workload, "touch", 2000]
        self.assert_about(self.stat(*FAULTS, "--all-user", *command).value("page-faults"), 2000)
        self.assert_about(self.stat(*FAULTS, "--all-kernel", *command).value("page-faults"), 0)


class RunningTasks(CountingTest):
    def count_orders(self, flags, target, orders):
        running = self.start_stat(*FAULTS, *flags)
        for order in orders:
            target.order(*order)
        running.process.send_signal(signal.SIGINT)
        status, output = running.finish()
        self.assertEqual(status, 0)
        return output

    def test_a_process_is_every_thread_and_new_child(self):
        target = self.start_obedient("a", "b")
        output = self.count_orders(["-p", target.pid], target, [(0, 1000), (2, 2000), (1, -4000)])
        self.assert_about(output.value("page-faults"), 7000)

    def test_blanks_and_line_ends_separate_processes_too(self):
        for form in "{} {}", "{}\r\n{}\r\n", " {} , {}":
            first, second = self.start_obedient(), self.start_obedient()
            running = self.start_stat(*FAULTS, "-p", form.format(first.pid, second.pid))
            for target in first, second:
                target.order(0, 1000)
                target.end()
            self.assert_about(running.finish()[1].value("page-faults"), 2000)
        for bad in "7,", "7,,8", "7-8", "7x", " ":
            self.assert_refused(["stat", "-p", bad], 125, "not a list")

    def test_a_thread_is_only_that_one(self):
        target = self.start_obedient("a", "b")
        orders = [(0, 1000), (1, 2000), (2, 4000), (1, -500)]
        output = self.count_orders(["-t", target.tids[1]], target, orders)
        self.assert_about(output.value("page-faults"), 2500)

    def test_no_inherit_leaves_out_new_children(self):
        for flag in ("-p", "-t"):
            target = self.start_obedient()
            output = self.count_orders([flag, target.pid, "-i"], target, [(0, 1000), (0, -4000)])
            self.assert_about(output.value("page-faults"), 1000)

    def test_per_thread_rows_are_named_and_busiest_first(self):
        target = self.start_obedient("small", "large")
        orders = [(1, 1000), (2, 3000), (2, 0)]
        rows = self.count_orders(["-p", target.pid, "--per-thread"], target, orders).rows
        main, small, large = target.tids
        names = [f"large-{large}", f"small-{small}", f"workload-{main}"]
        self.assertEqual([row.place for row in rows], names)
        self.assert_about(rows[0].value, 3000)
        self.assert_about(rows[1].value, 1000)

    def test_per_thread_of_the_machine_leaves_out_the_idle(self):
        self.need_machine()
        target = self.start_obedient("busy", "idle")
        output = self.count_orders(["-a", "--per-thread"], target, [(1, 1000)])
        values = {row.place: row.value for row in output.rows}
        self.assert_about(values[f"busy-{target.tids[1]}"], 1000)
        self.assertNotIn(f"idle-{target.tids[2]}", values)

    def test_it_ends_when_the_last_process_does(self):
        first, second = self.start_obedient(), self.start_obedient()
        running = self.start_stat(*FAULTS, "-p", f"{first.pid},{second.pid}")
        first.end()
        first.process.wait()
        running.order(b"ping\n")
        second.order(0, 1000)
        second.end()  # and stays a zombie
        status, output = running.finish()
        self.assertEqual(status, 0)
        self.assert_about(output.value("page-faults"), 1000)

    def test_it_ends_when_the_thread_does(self):
        target = self.start_obedient("a")
        running = self.start_stat(*FAULTS, "-t", target.tids[1])
        target.order(1, 1000)
        target.order(1, 0)
        self.assert_about(running.finish()[1].value("page-faults"), 1000)
        self.assertIsNone(target.process.poll())

    def test_a_missing_target_is_an_error_and_starts_nothing(self):
        for flags in (["-p", 2**31 - 2], ["-t", 2**31 - 2], ["-C", 8000], ["-G", "no/such/cgroup"]):
            with self.subTest(flags):
                self.assert_refused(["stat", *flags, "touch", "ran"], 125, str(flags[1]))
                self.assertFalse((self.folder / "ran").exists())


class Cpus(CountingTest):
    def setUp(self):
        super().setUp()
        self.need_machine()

    def test_a_row_for_each_cpu_holds_its_own_faults(self):
        pinned = ["taskset", "-c", CPUS[-1], self.workload, "touch", 5000]
        rows = self.stat(*FAULTS, "-a", "-A", *pinned).rows
        self.assertEqual([row.place for row in rows], [f"CPU{cpu}" for cpu in online_cpus()])
        self.assertGreater({row.place: row.value for row in rows}[f"CPU{CPUS[-1]}"], 5000)

    def test_a_cpu_list_covers_only_those(self):
        rows = self.stat("-j", "-e", "cpu-clock", "-C", CPUS[-1], "-A", "true").rows
        self.assertEqual(
            [(row.place, row.keys["scope"]) for row in rows], [(f"CPU{CPUS[-1]}", "cpu")]
        )

    def test_no_command_and_no_target_is_the_machine(self):
        output = self.stat("--timeout", 20)
        self.assertEqual(output.heading, "'system wide'")
        self.assertGreaterEqual(output.value("cpu-clock"), 19 * len(online_cpus()))

    def test_places_follow_the_topology_in_numeric_order(self):
        if len(online_cpus()) < 2:
            self.skipTest("needs two CPUs")
        first, second = online_cpus()[:2]
        files = {}
        for cpu, socket, core in ((first, 8442, 3), (second, 36, 7)):
            topology = f"sys/devices/system/cpu/cpu{cpu}/topology"
            files.update({f"{topology}/physical_package_id": socket, f"{topology}/core_id": core})
        flags = [
            "--root",
            self.make_root(files),
            "-j",
            "-e",
            "cpu-clock",
            "-C",
            f"{first},{second}",
        ]
        for split, expected in {
            "--per-core": [("S36-D0-C7", 1), ("S8442-D0-C3", 1)],
            "--per-die": [("S36-D0", 1), ("S8442-D0", 1)],
            "--per-socket": [("S36", 1), ("S8442", 1)],
            "--per-node": [("N0", 2)],
        }.items():
            rows = self.stat(*flags, split, "true").rows
            self.assertEqual([(row.place, row.cpu_count) for row in rows], expected)

    def test_a_place_adds_up_its_cpus(self):
        for row in self.stat("-j", "-e", "cpu-clock", "-a", "--per-socket", "sleep", 0.05).rows:
            self.assertGreaterEqual(row.value, 49 * row.cpu_count)

    def test_an_event_that_cannot_be_split_has_one_row(self):
        row = self.stat("-j", "-e", "duration_time", "-a", "-A", "true").row("duration_time")
        self.assertIn("cannot be split", row.keys["note"])

    def test_an_unavailable_event_has_a_row_on_every_cpu(self):
        rows = self.stat(
            "--root", self.make_root({}), "-j", "-e", "node-prefetch-misses", "-a", "-A", "true"
        ).rows
        expected = [(f"CPU{cpu}", NOT_SUPPORTED) for cpu in online_cpus()]
        self.assertEqual([(row.place, row.value) for row in rows], expected)


class HeldUp(CountingTest):
    def check_counts_fit_their_time(self, call, delay, *flags):
        """A CPU's clock counts all of the time, so each row must equal its own length."""
        self.need_machine()
        if self.is_sanitized() or not shutil.which("strace"):
            self.skipTest("needs strace, and a build that a tracer does not upset")
        strace = ["strace", "-o", "calls", "-P", "anon_inode:[perf_event]"]
        strace += ["-e", f"trace={call}", "-e", f"inject={call}:{delay}"]
        flags = ["-j", "-C", CPUS[0], "-e", "cpu-clock", *flags]
        result = self.execute([*strace, self.upmu, "stat", *flags])
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("(DELAYED)", (self.folder / "calls").read_text())
        rows = parse(result.stderr, flags).rows
        self.assertTrue(rows)
        for row in rows:
            length_ms = row.value / float(row.keys["metric-value"])
            self.assertAlmostEqual(row.value, length_ms, delta=100)

    def test_counts_fit_their_interval_when_a_read_is_held_up(self):
        for delay in "delay_enter", "delay_exit":
            flags = "-I", 50, "--interval-count", 3
            self.check_counts_fit_their_time("read", f"{delay}=150000:when=3..4", *flags)

    def test_counts_fit_the_run_when_its_start_or_end_is_held_up(self):
        self.check_counts_fit_their_time("read", "delay_enter=150000:when=3", "--timeout", 50)
        self.check_counts_fit_their_time("ioctl", "delay_exit=150000:when=1", "--timeout", 50)


class Cgroups(CountingTest):
    def setUp(self):
        super().setUp()
        self.names, self.targets = [], []
        for suffix in "ab":
            name, folder = self.make_cgroup(suffix)
            self.names.append(name)
            self.targets.append(self.start_obedient())
            (folder / "cgroup.procs").write_text(str(self.targets[-1].pid))

    def assert_rows(self, flags, expected):
        running = self.start_stat("-j", "-e", "page-faults,minor-faults", *flags)
        self.targets[0].order(0, 1000)
        self.targets[1].order(0, 3000)
        running.order(b"stop\n")
        rows = running.finish()[1].rows
        self.assertEqual([row.cgroup for row in rows], [self.names[i] for i in expected])
        for row, index in zip(rows, expected):
            self.assertEqual(row.keys["scope"], "cgroup")
            self.assert_about(row.value, (1000, 3000)[index])

    def test_one_name_covers_every_event(self):
        self.assert_rows(["-G", self.names[1]], [1, 1])

    def test_several_names_pair_with_the_events(self):
        self.assert_rows(["-a", "-G", self.names[1], "-G", self.names[0]], [1, 0])

    def test_for_each_cgroup(self):
        self.assert_rows(["--for-each-cgroup", ",".join(self.names)], [0, 0, 1, 1])

    def test_for_each_cgroup_by_pattern(self):
        self.assert_rows(["--for-each-cgroup", f".*upmu-test-{os.getpid()}-[ab]"], [0, 0, 1, 1])

    def test_a_pattern_that_is_broken_or_matches_nothing(self):
        self.assert_refused(["stat", "--for-each-cgroup", "a(", "true"], 125, "bad cgroup pattern")
        for huge in "(" * 50000, "((a{1000}){1000}){1000}", "a" + "+" * 40:
            self.assert_refused(["stat", "--for-each-cgroup", huge, "true"], 125, "4096 bytes")
        self.assert_refused(["stat", "--for-each-cgroup", "none-such.*", "true"], 125, "no cgroup")


class Unprivileged(CountingTest):
    def setUp(self):
        super().setUp()
        self.need_nobody()

    def test_context_switches_are_true(self):
        flags = ["-x", ",", "-o", "counts", "-e", "context-switches"]
        truth = int(self.run_upmu("stat", *flags, self.workload, "sleeps", 300, uid=NOBODY).stdout)
        value, _, event = (self.folder / "counts").read_text().split(",")[:3]
        self.assertEqual(event, "context-switches")
        self.assertGreater(truth, 200)
        self.assertAlmostEqual(int(value), truth, delta=15)

    def test_user_space_only_is_marked(self):
        events = ["-e", "faults,faults:H,software/config=2/,minor-faults:u", "true"]
        marked = ["faults:u", "faults:Hu", "software/config=2/u", "minor-faults:u"]
        self.assertEqual(
            [row.event for row in self.stat("-x", ",", *events, uid=NOBODY).rows], marked
        )

        table = self.stat(*events, uid=NOBODY)
        self.assertEqual([row.event for row in table.rows], marked)
        self.assertEqual([row.comment for row in table.rows], ["[1]", "[1]", "[1]", ""])
        self.assertRegex(table.comments[-1], r"^# \[1\] .*user space")

        row = self.stat("-j", *events, uid=NOBODY).rows[0]
        self.assertEqual(row.event, "faults")
        self.assertIn("user space", row.keys["note"])

    def test_the_machine_is_refused_with_the_cause(self):
        row = self.stat("-j", "-a", "-e", "cpu-clock", "true", uid=NOBODY).row("cpu-clock")
        self.assertIsNone(row.keys["value"])
        self.assertIn("perf_event_paranoid", row.keys["note"])
