# SPDX-License-Identifier: MIT
"""A folder, a cgroup and processes that are the soak's own, and go when it ends."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from commands import build
from sched_support import cgroup_of


def obstacle():
    """Why a Ground cannot be had, if so."""
    if os.geteuid() != 0:
        return "counting the machine and making cgroups need root"
    if not hierarchy() or not os.access(hierarchy(), os.W_OK):
        return "needs cgroup v2, mounted for writing"
    return None


def hierarchy():
    mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    return next((Path(mount[4]) for mount in mounts if mount[-3] == "cgroup2"), None)


class Ground:
    def __enter__(self):
        built = build("gcc", "upmu", "tests/soak/soak_client", "tests/soak/soak_excess")
        self.folder = Path(tempfile.mkdtemp(prefix="upmu-soak-"))
        self.folder.chmod(0o755)
        # Copies, so that the build may change during a run.
        self.upmu = shutil.copy(built / "upmu", self.folder)
        self.client = shutil.copy(built / "tests/soak/soak_client", self.folder)
        self.excess = shutil.copy(built / "tests/soak/soak_excess", self.folder)
        self.state = self.folder / "state"
        self.state.mkdir(0o700)
        self.cgroup = hierarchy() / cgroup_of("self") / f"upmu-soak-{os.getpid()}"
        self.cgroup.mkdir()
        self.processes = set()
        return self

    def make_cgroup(self, name):
        (self.cgroup / name).mkdir()
        return self.cgroup / name

    def start(self, argv, cgroup=None, **options):
        """Each process leads a session, which is how its descendants are known."""
        if cgroup:
            argv = ["sh", "-c", 'echo 0 >"$0" && exec "$@"', cgroup / "cgroup.procs", *argv]
        process = subprocess.Popen(
            list(map(str, argv)),
            cwd=self.folder,
            env={**os.environ, "UPMU_STATE_DIR": str(self.state)},
            start_new_session=True,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, **options},
        )
        self.processes.add(process)
        return process

    def kill(self, process):
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self.processes.discard(process)

    def __exit__(self, *_):
        for process in list(self.processes):
            self.kill(process)
        # A killed process takes a moment to leave its cgroup.
        deadline = time.monotonic() + 10
        while self.cgroup.exists() and time.monotonic() < deadline:
            for folder, _, _ in os.walk(self.cgroup, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)
            time.sleep(0.05)
        shutil.rmtree(self.folder)
