# SPDX-License-Identifier: MIT
"""What the command's tests share: running it, and skipping what the machine cannot do."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import re
import select
import shutil
import signal
import struct
import subprocess
import tempfile
import termios
import unittest
from pathlib import Path

import stat_output

SOURCE = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("UPMU_SHARED", SOURCE.parent / "shared"))
NOBODY = 65534
PATIENCE = 60  # seconds before a hang counts as a failure
FORMATS = {"table": [], "csv": ["-x", ","], "json": ["-j"]}
CPUS = sorted(os.sched_getaffinity(0))

# A script's background job starts with SIGINT ignored, and would pass that on to upmu.
signal.signal(signal.SIGINT, signal.default_int_handler)


def paranoia():
    return int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())


def online_cpus():
    cpus = []
    for part in Path("/sys/devices/system/cpu/online").read_text().split(","):
        first, _, last = part.strip().partition("-")
        cpus += range(int(first), int(last or first) + 1)
    return cpus


def as_user(uid):
    return {} if uid is None else {"user": uid, "group": uid, "extra_groups": []}


@functools.cache
def perf_version():
    """Debian's wrapper may be there without a perf for this kernel, so this really counts."""
    try:
        subprocess.run(["perf", "stat", "-e", "faults", "true"], capture_output=True, check=True)
        text = subprocess.check_output(["perf", "--version"], text=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return tuple(map(int, re.search(r"(\d+)\.(\d+)", text).groups()))


class Obedient:
    """A running workload, which touches pages in the thread that it is told to."""

    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        self.tids = [int(word) for word in process.stdout.readline().split()]

    def order(self, thread, pages):
        self.process.stdin.write(b"%d %d\n" % (thread, pages))
        if self.process.stdout.readline() != b"done\n":
            raise AssertionError("the workload has gone")

    def end(self):
        self.process.stdin.close()


class Running:
    """An `upmu stat` that has started counting, with a control channel."""

    def __init__(self, process, flags, orders, acknowledgements):
        self.process = process
        self.flags = flags
        self.orders = orders
        self.acknowledgements = acknowledgements
        self.order(b"ping\n")

    def order(self, text):
        self.orders.write(text)
        if not select.select([self.acknowledgements], [], [], PATIENCE)[0]:
            raise AssertionError(f"no answer to {text}")
        if (answer := self.acknowledgements.read(5)) != b"ack\n\0":
            raise AssertionError(f"{answer} for {text}: {self.process.stderr.read()}")

    def finish(self):
        """Returns the exit status, and the rows from standard error."""
        text = self.process.communicate(timeout=PATIENCE)[1].decode()
        return self.process.returncode, stat_output.parse(text, self.flags)


class CommandTest(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        # Copies, because uid 65534 may not be able to reach the build folder.
        cls.programs = Path(tempfile.mkdtemp(prefix="upmu-test-"))
        cls.addClassCleanup(shutil.rmtree, cls.programs)
        cls.programs.chmod(0o755)
        cls.upmu = shutil.copy(os.environ["UPMU"], cls.programs / "upmu")
        cls.workload = shutil.copy(os.environ["UPMU_WORKLOAD"], cls.programs / "workload")
        for program in (cls.upmu, cls.workload):
            program.chmod(0o755)

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="upmu-test-"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.folder.chmod(0o777)

    def environment(self, extra=None):
        kept = {key: os.environ[key] for key in os.environ if key not in ("UPMU_ROOT", "NO_COLOR")}
        return {**kept, "LC_ALL": "C", "TERM": "xterm", **(extra or {})}

    def start(self, argv, uid=None, env=None, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "start_new_session": True,
            **as_user(uid),
            **options,
        }
        argv = [word if isinstance(word, bytes) else str(word) for word in argv]
        process = subprocess.Popen(argv, cwd=self.folder, env=self.environment(env), **options)
        self.addCleanup(self.end, process)
        return process

    @staticmethod
    def end(process):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(BrokenPipeError), process:
            pass

    def execute(self, argv, **options):
        """Strict decoding checks that all output is UTF-8."""
        process = self.start(argv, **options)
        out, err = process.communicate(timeout=PATIENCE)
        return subprocess.CompletedProcess(
            argv, process.returncode, (out or b"").decode(), (err or b"").decode()
        )

    def is_sanitized(self):
        return b"__asan_init" in Path(self.upmu).read_bytes()

    def run_upmu(self, *arguments, status=0, **options):
        result = self.execute([self.upmu, *arguments], **options)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def stat_text(self, flags, tool=None, status=0, **options):
        path = self.folder / "counts"
        path.unlink(missing_ok=True)
        result = self.execute([tool or self.upmu, "stat", "-o", path, *flags], **options)
        self.assertEqual(result.returncode, status, result.stderr)
        return path.read_bytes().decode()

    def stat(self, *flags, **options):
        return stat_output.parse(self.stat_text(flags, **options), flags)

    def start_stat(self, *flags, **options):
        order_out, order_in = os.pipe()
        ack_out, ack_in = os.pipe()
        argv = [self.upmu, "stat", "--control", f"fd:{order_out},{ack_in}", *flags]
        process = self.start(argv, pass_fds=[order_out, ack_in], **options)
        os.close(order_out)
        os.close(ack_in)
        ends = open(order_in, "wb", buffering=0), open(ack_out, "rb", buffering=0)
        for end in ends:
            self.addCleanup(end.close)
        return Running(process, flags, *ends)

    def start_obedient(self, *names, **options):
        argv = [self.workload, "obey", *names]
        return Obedient(self.start(argv, stdin=subprocess.PIPE, bufsize=0, **options))

    def start_spinner(self):
        process = self.start(["sh", "-c", "echo; while :; do :; done"])
        process.stdout.readline()
        return process

    def start_on_terminal(self, *arguments, **options):
        """Returns the process, and the keyboard and screen of its 80x24 controlling terminal."""
        master, slave = os.openpty()
        self.addCleanup(os.close, master)
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        process = self.start(
            [self.upmu, *arguments],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **options,
        )
        os.close(slave)
        return process, master

    def read_terminal(self, master, until=None):
        screen = b""
        while not (until and until in screen):
            self.assertTrue(select.select([master], [], [], PATIENCE)[0], screen)
            try:
                screen += os.read(master, 65536)
            except OSError:  # the last process has closed it
                break
        return screen.decode().replace("\r\n", "\n")

    def on_terminal(self, *arguments, **options):
        process, master = self.start_on_terminal(*arguments, **options)
        screen = self.read_terminal(master)
        self.assertEqual(process.wait(PATIENCE), 0, screen)
        return screen

    def assert_refused(self, arguments, status, what, fix="", **options):
        result = self.run_upmu(*arguments, status=status, **options)
        match = re.search(
            r"^upmu: (.+)\n(?:    .*\n)*  why: (.+)\n  fix: (.+)\n\Z", result.stderr, re.M
        )
        self.assertTrue(match, result.stderr)
        self.assertIn(what, match[1] + match[2])
        self.assertIn(fix, match[2] + match[3])
        self.assertEqual(result.stdout, "")
        return result

    def assert_about(self, measured, least, slack=300):
        """A known count, and at most what starting a program adds."""
        self.assertIsInstance(measured, (int, float))
        self.assertGreaterEqual(measured, least)
        self.assertLess(measured, least + slack)

    def need_counting(self):
        if os.geteuid() != 0 and paranoia() > 2:
            self.skipTest("perf_event_paranoid forbids all counting")

    def need_machine(self):
        if os.geteuid() != 0 and paranoia() > 0:
            self.skipTest("counting CPUs needs root")

    def need_nobody(self):
        if os.geteuid() != 0:
            self.skipTest("changing user needs root")
        if paranoia() != 2:
            self.skipTest("needs perf_event_paranoid at 2")

    def need_perf(self):
        if not perf_version():
            self.skipTest("no working perf")

    def fixture(self, name):
        root = SHARED / "sysfs" / name
        if not root.is_dir():
            self.skipTest(f"no sysfs tree {name} under $UPMU_SHARED")
        return root

    def make_root(self, files):
        """A description of a machine with this one's CPUs, no core PMU, and `files`."""
        root = Path(tempfile.mkdtemp(dir=self.folder))
        root.chmod(0o755)
        cpus = "sys/devices/system/cpu"
        own = {
            f"{cpus}/{name}": Path("/", cpus, name).read_text() for name in ("online", "possible")
        }
        own["sys/bus/event_source/devices/software/type"] = "1"
        for name, text in {**own, **files}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{text}".rstrip() + "\n")
        return root

    def make_cgroup(self, suffix=""):
        """Makes a cgroup beneath this process's own, and returns its name and its folder."""
        self.need_machine()
        mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
        if any(mount[-3] == "cgroup" and "perf_event" in mount[-1].split(",") for mount in mounts):
            self.skipTest("perf_event is on a cgroup v1 hierarchy")
        hierarchy = next((mount[4] for mount in mounts if mount[-3] == "cgroup2"), None)
        own = re.search(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.M)
        if not hierarchy or not own:
            self.skipTest("cgroup v2 is not mounted")
        name = str(Path(own[1], f"upmu-test-{os.getpid()}-{suffix}"))
        try:
            Path(hierarchy, name).mkdir()
        except OSError as error:
            self.skipTest(f"cannot make a cgroup: {error.strerror}")
        self.addCleanup(Path(hierarchy, name).rmdir)
        return name, Path(hierarchy, name)


class CountingTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.need_counting()


class MarkedTest(CountingTest):
    """With workloads/marked.c, a program that has events and regions of its own."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.marked = shutil.copy(os.environ["UPMU_MARKED"], cls.programs / "marked")
        cls.marked.chmod(0o755)

    def stat_marked(self, flags, orders, **options):
        return self.stat(*flags, "--", self.marked, *orders.split(), **options)

    def start_marked(self, orders, **options):
        """Returns once it has come to its first `wait`."""
        argv = [self.marked, *orders.split()]
        process = self.start(argv, stdin=subprocess.PIPE, bufsize=0, **options)
        self.await_marked(process)
        return process

    def await_marked(self, process):
        self.assertTrue(select.select([process.stdout], [], [], PATIENCE)[0])
        self.assertEqual(process.stdout.readline(), b"waiting\n")

    def resume_marked(self, process):
        """Lets it run on to its next `wait`."""
        process.stdin.write(b"\n")
        self.await_marked(process)
