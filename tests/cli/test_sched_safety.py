# SPDX-License-Identifier: MIT
"""Whatever befalls the controller, no task is left stopped, frozen, moved or pinned.

$UPMU_SCHED_KILLS sets how often it is killed, and $UPMU_SCHED_SEED the moments. With the first,
each recovery must also take under a second, which a loaded machine cannot promise.
"""

import contextlib
import os
import random
import signal
import struct
import time
from pathlib import Path

from sched_support import SchedTest, cgroup_of, children_of, fields_of, is_stopped, session_of
from support import CPUS, NOBODY

KILLS = int(os.environ.get("UPMU_SCHED_KILLS", 14))
IS_TIMED = "UPMU_SCHED_KILLS" in os.environ


class SafetyTest(SchedTest):
    def setUp(self):
        super().setUp()
        self.name, self.cgroup = self.make_cgroup()

    def harm_to(self, load):
        """What is still done to the workload, which has a session to itself."""
        harm = {"moved" for _ in self.cgroup.glob("upmu-sched-*")}
        if (self.cgroup / "cgroup.freeze").read_text() != "0\n":
            harm.add("frozen")
        for pid in session_of(load.pid):
            with contextlib.suppress(OSError):
                if is_stopped(pid):
                    harm.add("stopped")
                if not cgroup_of(pid).startswith(self.name) and fields_of(pid)[0] not in "ZX":
                    harm.add("moved")
                for tid in os.listdir(f"/proc/{pid}/task"):
                    if os.sched_getaffinity(int(tid)) != set(CPUS):
                        harm.add("pinned")
        return harm

    def has_journal(self):
        return bool(list(self.state.glob("*.journal")))

    def halt(self, controller):
        controller.process.send_signal(signal.SIGSTOP)
        self.until(lambda: is_stopped(controller.pid))

    def kill_both(self, controller):
        self.halt(controller)
        for guardian in children_of(controller.pid):
            os.kill(guardian, signal.SIGKILL)
            self.until(lambda: (fields_of(guardian) or "Z")[0] in "ZX")
        controller.process.kill()
        controller.wait()

    def abandon(self, load, *flags):
        """Leaves the workload paused, with nobody to resume it."""
        while True:
            controller = self.budget(*flags, "--max-pause", 10000, limit=1)
            self.until_logged(controller, "pause")
            self.kill_both(controller)
            if self.harm_to(load):
                return controller


class Kills(SafetyTest):
    def kill_at_random(self, kills_guardian):
        self.need_two_cpus()
        chance = random.Random(int(os.environ.get("UPMU_SCHED_SEED", 1)) * 2 + kills_guardian)
        load = self.start_load("brood", cgroup=self.cgroup)
        victim = self.start_load("faults")
        budget = ["budget", "--limit", "15k/s"]
        protect = ["protect", "--victim", victim.pid, "--progress", "task-clock"]
        runs = [
            ("pause", [*budget, "-p", load.pid]),
            ("pause", [*budget, "-p", load.pid, "--actuator", "stop"]),
            ("pause", [*budget, "-G", self.name]),
            ("pin", ["spread", "--period", 30, "-p", load.pid]),
            ("pause", [*protect, "-p", load.pid]),
            ("pause", [*budget, "-G", self.name, "--actuator", "stop"]),
            ("pin", ["spread", "--period", 30, "-G", self.name]),
        ]
        caught, slowest = {}, 0
        for kill in range(KILLS):
            first_action, flags = runs[kill % len(runs)]
            victim.board.set_idle(flags[0] != "protect")
            controller = self.launch(*flags, "-e", "page-faults")
            # One round of kills in four falls in the start-up, and the rest in full swing.
            if kill // len(runs) % 4 != 1:
                self.until_logged(controller, first_action)
            time.sleep(chance.uniform(0, 0.04))
            if kills_guardian:
                self.kill_both(controller)
            # Without its guardian the scene is still. With it, this is a moment early.
            for harm in self.harm_to(load):
                caught[harm] = caught.get(harm, 0) + 1

            began = time.monotonic()
            if kills_guardian:
                self.run_upmu("sched", "undo")
                self.assertFalse(self.has_journal())
            else:
                controller.process.kill()
                controller.wait()
                self.until(self.is_unguarded)
            self.assertEqual(controller.process.returncode, -signal.SIGKILL)
            slowest = max(slowest, time.monotonic() - began)
            controller.log.unlink(missing_ok=True)
            self.assertEqual(self.harm_to(load), set(), f"kill {kill}: {flags}")
        print(f"# {KILLS} kills, with harm to undo in {caught}; slowest recovery {slowest:.3f} s")
        self.assertLessEqual({"moved", "pinned"}, set(caught))
        self.assertTrue(slowest < 1 or not IS_TIMED, slowest)

    def is_unguarded(self):
        """A journal is left behind only by a death before there was a guardian, or work to undo."""
        locks = Path("/proc/locks").read_text()
        with contextlib.suppress(FileNotFoundError):
            return not any(f":{path.stat().st_ino} " in locks for path in self.state.glob("*"))

    def test_the_guardian_undoes_everything(self):
        self.kill_at_random(kills_guardian=False)

    def test_undo_does_when_the_guardian_is_killed_too(self):
        self.kill_at_random(kills_guardian=True)

    def test_heirs_of_a_pin_are_freed(self):
        self.need_two_cpus()
        load = self.start_load("brood", cgroup=self.cgroup)
        controller = self.control("spread", "-e", "page-faults", "-p", load.pid)
        self.until_logged(controller, "pin", 2)
        self.kill_both(controller)

        def count_pinned():
            with contextlib.suppress(OSError):
                return sum(len(os.sched_getaffinity(pid)) == 1 for pid in session_of(load.pid))

        self.until(lambda: (count_pinned() or 0) > 10)
        self.assertRegex(self.run_upmu("sched", "undo").stderr, r"[1-9]\d+ unpinned")
        self.assertEqual(self.harm_to(load), set())


class Mishaps(SafetyTest):
    def setUp(self):
        super().setUp()
        self.load = self.start_load("faults", cgroup=self.cgroup)

    def test_a_controller_that_stops_responding_loses_control_and_regains_it(self):
        controller = self.budget("-p", self.load.pid, limit=100)
        self.until_logged(controller, "pause")
        self.halt(controller)
        self.until(lambda: not self.harm_to(self.load))
        self.assert_runs(self.load)
        controller.process.send_signal(signal.SIGCONT)
        self.until_logged(controller, "restart")
        self.until_logged(controller, "pause", len(controller.lines("pause")) + 2)
        self.until(lambda: self.harm_to(self.load))
        controller.finish()
        self.assertEqual(self.harm_to(self.load), set())

    def test_a_dead_guardian_is_replaced(self):
        controller = self.budget("-p", self.load.pid)
        os.kill(controller.start["guardian"], signal.SIGKILL)
        self.assertIn("guardian", self.until_logged(controller, "warning")[0]["reason"])
        os.killpg(controller.pid, signal.SIGKILL)
        self.until(lambda: not self.has_journal())
        self.assertEqual(self.harm_to(self.load), set())

    def test_the_next_start_replays_the_journal(self):
        self.abandon(self.load, "-G", self.name)
        result = self.run_upmu("sched", "budget", "-e", "cs", "--limit", "1M", "true")
        self.assertIn("1 resumed", result.stderr)
        self.assertEqual(self.harm_to(self.load), set())

    def test_cgroups_are_found_without_their_journal(self):
        self.abandon(self.load, "-p", self.load.pid)
        next(self.state.iterdir()).write_text("torn")
        self.assertIn("is damaged", self.run_upmu("sched", "undo", status=1).stderr)
        self.assertEqual(self.harm_to(self.load), set())
        self.assertIn("nothing to undo", self.run_upmu("sched", "undo").stderr)

    def rewrite_header(self, offset):
        """Changes a byte, as another boot or namespace would have, and mends the checksum."""
        path = next(self.state.iterdir())
        data = bytearray(path.read_bytes())
        data[offset] ^= 1
        checksum = 2166136261
        for byte in data[16:88]:
            checksum = (checksum ^ byte) * 16777619 % 2**32
        struct.pack_into("I", data, 12, checksum)
        path.write_bytes(data)

    def test_a_journal_from_another_namespace_or_boot_touches_nobody(self):
        self.abandon(self.load, "-p", self.load.pid, "--actuator", "stop")
        self.rewrite_header(56)
        self.assertIn("another PID namespace", self.run_upmu("sched", "undo", status=1).stderr)
        self.rewrite_header(16)
        self.assertIn("earlier boot", self.run_upmu("sched", "undo").stderr)
        self.assertEqual((self.has_journal(), self.harm_to(self.load)), (False, {"stopped"}))

    def test_another_users_journal_is_not_replayed(self):
        self.need_nobody()
        self.abandon(self.load, "-p", self.load.pid, "--actuator", "stop")
        os.chown(next(self.state.iterdir()), NOBODY, NOBODY)
        self.assertIn("only this user", self.run_upmu("sched", "undo", status=1).stderr)
        self.assertEqual(self.harm_to(self.load), {"stopped"})

    def test_a_task_that_its_user_stopped_stays_stopped(self):
        stopped = self.start_load("faults")
        stopped.send_signal(signal.SIGSTOP)
        for actuator in ("auto", "stop"):
            for ending in (signal.SIGTERM, signal.SIGKILL):
                pids = f"{self.load.pid},{stopped.pid}"
                controller = self.budget("-p", pids, "--actuator", actuator)
                self.until_logged(controller, "resume", 2)
                before = stopped.board.count
                controller.process.send_signal(ending)
                self.until(lambda: not self.has_journal())
                self.until(lambda: is_stopped(stopped.pid))
                self.assertEqual(stopped.board.count, before)

    def test_a_cgroup_that_its_user_froze_stays_frozen(self):
        (self.cgroup / "cgroup.freeze").write_text("1")
        other_name, other = self.make_cgroup("other")
        self.start_load("faults", cgroup=other)
        controller = self.budget("-G", f"{self.name},{other_name}")
        self.until_logged(controller, "resume", 2)
        controller.finish()
        self.assertEqual(self.harm_to(self.load), {"frozen"})

    def test_a_second_controller_on_any_part_of_the_scope_is_refused(self):
        refused = ["sched", "spread", "-e", "page-faults", "--duration", 0.01]
        for scope in (["-p", self.load.pid, "--actuator", "stop"], ["-G", self.name]):
            controller = self.budget(*scope)
            for overlap in (["-p", self.load.pid], ["-G", self.name]):
                self.assert_refused([*refused, *overlap], 125, f"process {controller.pid}")
            self.run_upmu(*refused, "true")
            self.assertIn("its controller is running", self.run_upmu("sched", "undo").stderr)
            controller.finish()

        controller = self.budget("-p", self.load.pid)
        elsewhere = ["--state-dir", self.folder / "elsewhere", "-p", self.load.pid]
        self.assert_refused([*refused, *elsewhere], 125, "already has a controller")

    def test_upmu_inside_its_own_scope_spares_itself(self):
        def enter():
            (self.cgroup / "cgroup.procs").write_text("0")

        controller = self.budget("-G", self.name, preexec_fn=enter)
        self.until_logged(controller, "resume", 3)
        for own in (controller.pid, controller.start["guardian"]):
            self.assertEqual(cgroup_of(own), self.name)
        self.assertNotEqual(cgroup_of(self.load.pid), self.name)
        controller.finish()
        self.assertEqual(self.harm_to(self.load), set())
