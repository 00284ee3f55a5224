# SPDX-License-Identifier: MIT
"""Each row of the container guide's table works with just its capabilities, and needs them all."""

import os
import re
import shlex
import unittest
from pathlib import Path

from pages import Page
from reader import IS_ROOT, NOBODY, PARANOIA, Reader

OTHER_USER = 65533
MOUNT_TRACEFS = ["unshare", "--mount", "sh", "-c",
                 'mountpoint -q $0 || mount -t tracefs tracefs $0 && exec "$@"', "/sys/kernel/tracing"]
# For the commands that go on: what shows that they work, and what shows that they do not.
SIGNS = {"serve": (r"/metrics", r"fix: "), "spread": (r'"action" : "pin"', r"fix: ")}


class Capabilities(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        if not IS_ROOT or PARANOIA != 2:
            raise unittest.SkipTest("needs root, and perf_event_paranoid at 2")
        cls.reader = Reader()
        cls.addClassCleanup(cls.reader.close)
        cls.reader.type("upmu stat -j -e faults -o run.jsonl true")

    def make_cgroup(self):
        mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
        hierarchy = next((mount[1] for mount in mounts if mount[2] == "cgroup2"), None)
        own = re.search(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.M)
        if not hierarchy or not own or any("perf_event" in mount[3] for mount in mounts):
            self.skipTest("needs cgroup v2, with perf_event in it")
        folder = Path(hierarchy, own[1], f"upmu-test-{os.getpid()}")
        try:
            folder.mkdir()
        except OSError as error:
            self.skipTest(f"cannot make a cgroup: {error.strerror}")
        self.addCleanup(folder.rmdir)
        return folder

    def start_other(self):
        """Two threads that fault, once they have begun to."""
        board = self.reader.home / "board"
        board.write_bytes(bytes(4096))
        board.chmod(0o666)
        process = self.reader.start(["load", board, "faults", "2"], OTHER_USER)[0]
        self.addCleanup(os.waitid, os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        self.addCleanup(os.kill, process.pid, 9)
        self.reader.run(["sh", "-c", "while cmp -sn8 board /dev/zero; do sleep 0.01; done"])
        return process.pid

    def fill_in(self, text):
        cgroup = self.make_cgroup() if "$cgroup" in text else None
        other = self.start_other() if "$" in text else None
        if cgroup:
            (cgroup / "cgroup.procs").write_text(str(other))
        return shlex.split(text.replace("$other", str(other)).replace("$cgroup", str(cgroup)))

    def attempt(self, argv, capabilities):
        """Whether it worked, and its output."""
        names = ",".join(["-all", *(f"+{name[4:].lower()}" for name in capabilities)])
        setpriv = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        setpriv += [f"--inh-caps={names}", f"--ambient-caps={names}", f"--bounding-set={names}"]
        outside = MOUNT_TRACEFS if "sched:sched_switch" in argv else []
        if self.reader.run([*outside, *setpriv, "true"])[0]:
            self.skipTest(f"cannot hand on {names}" + ", or mount tracefs" * bool(outside))
        variables = self.reader.pretend_meters() if "energy" in argv else None
        good, bad = next((SIGNS[word] for word in argv if word in SIGNS), (None, None))
        until = good and f"{good}|{bad}"
        status, output = self.reader.run([*outside, *setpriv, *argv], 0, variables, until)
        return status == 0 and not (bad and re.search(bad, output)), output

    def test_the_right_to_mount_tracefs_is_not_taken_for_the_right_to_read_it(self):
        argv = ["upmu", "stat", "--strict", "-e", "sched:sched_wakeup", "true"]
        if self.reader.run(argv)[0]:
            self.skipTest("even root cannot count a tracepoint here")
        worked, output = self.attempt(argv, {"CAP_SYS_ADMIN"})
        self.assertTrue(worked or "CAP_DAC_READ_SEARCH" in output, output)

    def try_row(self, commands, needs):
        capabilities = set(re.findall(r"CAP_\w+", needs))
        self.assertTrue(capabilities or needs == "Nothing")
        for text in re.findall(r"`(.+?)`", commands):
            if "spread" in text and len(os.sched_getaffinity(0)) < 2:
                self.skipTest("needs two CPUs")
            if "bpf" in text and self.reader.run(text.split())[0]:
                self.skipTest("even root cannot use BPF here")
            argv = self.fill_in(text)
            for missing in capabilities:
                worked, output = self.attempt(argv, capabilities - {missing})
                self.assertFalse(worked, f"{text} does not need {missing}:\n{output}")
                self.assertRegex(output, rf"(?s)fix: .*{missing}")
            worked, output = self.attempt(argv, capabilities)
            self.assertTrue(worked, f"{text} needs more than {needs}:\n{output}")


for task, commands, needs in Page("docs/guides/containers.md").table("Capabilities"):
    name = re.sub(r"\W+", "_", re.sub(r"\]\(.*?\)", "", task).lower())
    setattr(Capabilities, f"test_{name}", lambda case, row=(commands, needs): case.try_row(*row))
