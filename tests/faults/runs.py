# SPDX-License-Identifier: MIT
"""Runs a program once, with a fault or none, and collects what it said and what it left."""

import contextlib
import dataclasses
import os
import select
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path
from typing import Callable

from sched_support import processes

LOG_BYTES = 16 << 20
PROGRAMS = {
    "upmu": "tests/faults/upmu",
    "callers": "tests/faults/callers",
    "flawed": "tests/faults/flawed",
    "sound_upmu": "upmu",
    "workload": "tests/cli/workload",
    "marked": "tests/cli/marked",
    "load": "tests/cli/load",
}


class Unavailable(Exception):
    """Why this machine cannot run a scenario."""


@dataclasses.dataclass
class Scenario:
    argv: list
    # What must be the same in every run that does not admit to a fault.
    result: Callable = lambda run: (run.out, run.err, run.files)
    # Complaints about a run, whatever it admits to.
    check: Callable = lambda run: ()
    # Works with the running program, and returns more of its output.
    drive: Callable = lambda process: ""
    outputs: tuple = ()  # the files that it may leave
    status: int = 0
    env: dict = dataclasses.field(default_factory=dict)
    stdin: Callable = lambda: os.open(os.devnull, os.O_RDONLY)
    patience: float = 10  # seconds before it counts as hung
    most_at_a_site: int = None
    faulty: Path = None  # the program that fails, if it is not the first


@dataclasses.dataclass
class Run:
    status: int  # None if it hung
    out: str
    err: str
    files: dict
    survivors: list
    log: list  # of a kind, a detail and a stack
    seen: str = ""  # by the scenario's `drive`

    def logged(self, *kinds):
        return [line for line in self.log if line[0] in kinds]


def text_of(path):
    return path.read_bytes().decode(errors="replace")


def has_ended(process, seconds):
    if process.returncode is None:
        fd = os.pidfd_open(process.pid)
        select.select([fd], [], [], seconds)
        os.close(fd)
    return process.poll() is not None


class Bench:
    """The programs, a folder, and what a scenario sets up for all its runs."""

    def __init__(self, build, folder):
        self.folder = folder
        self.work = folder / "work"
        self.residents = set()  # our own processes
        folder.chmod(0o755)
        # Copies, so that the build may change, and other users can reach them.
        for name, path in PROGRAMS.items():
            setattr(self, name, Path(shutil.copy(build / path, folder / name)))

    @contextlib.contextmanager
    def cleared(self):
        with contextlib.ExitStack() as self.undo:
            self.inputs = self.folder / "inputs"
            self.inputs.mkdir()
            self.undo.callback(shutil.rmtree, self.inputs)
            yield

    def start_resident(self, argv, **options):
        process = subprocess.Popen(list(map(str, argv)), start_new_session=True, **options)
        self.undo.enter_context(process)
        self.undo.callback(process.kill)
        self.residents.add(process.pid)
        return process

    def strangers(self):
        found = []
        for pid, fields in processes():
            if fields and pid != os.getpid() and pid not in self.residents:
                with contextlib.suppress(ChildProcessError):
                    if os.waitpid(pid, os.WNOHANG)[0]:
                        continue
                found.append(pid)
        return found

    def end_survivors(self, patience):
        """A guardian, or a command that is about to end, is given time."""
        deadline = time.monotonic() + patience
        while (found := self.strangers()) and time.monotonic() < deadline:
            time.sleep(0.001)
        names = []
        for pid in found:
            with contextlib.suppress(OSError):
                names.append(text_of(Path(f"/proc/{pid}/comm")).strip())
                os.kill(pid, signal.SIGKILL)
        return names + (self.end_survivors(patience) if found else [])

    def read_log(self):
        with open(self.folder / "log", "rb") as log:
            length, _ = struct.unpack("II", log.read(8))
            lines = log.read(length).decode(errors="replace").splitlines()
        return [line.split("\t") for line in lines]

    def run(self, scenario, fault=None):
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir()
        self.work.chmod(0o777)
        (self.folder / "log").unlink(missing_ok=True)
        with open(self.folder / "log", "wb") as log:
            log.truncate(LOG_BYTES)
            os.fchmod(log.fileno(), 0o666)
        env = {
            **{name: os.environ[name] for name in os.environ if name == "PATH" or "SAN_" in name},
            "HOME": str(self.work),
            "TMPDIR": str(self.work),
            "FAULT_LOG": str(self.folder / "log"),
            **({"FAULT": fault} if fault else {}),
            **scenario.env,
        }
        stdin = scenario.stdin()
        with open(self.folder / "out", "wb") as out, open(self.folder / "err", "wb") as err:
            process = subprocess.Popen(
                list(map(str, scenario.argv)),
                cwd=self.work,
                env=env,
                stdin=stdin,
                stdout=stdin if os.isatty(stdin) else out,
                stderr=err,
                start_new_session=True,
            )
        os.close(stdin)
        seen = scenario.drive(process)
        status = process.returncode if has_ended(process, scenario.patience) else None
        process.kill()
        process.wait()
        survivors = self.end_survivors(scenario.patience / 4)
        files = {
            str(path.relative_to(self.work)): text_of(path)
            for path in self.work.rglob("*")
            if path.is_file()
        }
        out, err = text_of(self.folder / "out"), text_of(self.folder / "err")
        return Run(status, out, err, files, survivors, self.read_log(), seen)
