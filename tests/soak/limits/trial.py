# SPDX-License-Identifier: MIT
"""What a trial of a limit is, and the caps that it runs under.

A trial takes a size. It returns None if all of that was taken, and otherwise what upmu said.
"""

import contextlib
import json
import os
import resource
import signal
import subprocess
from dataclasses import dataclass
from typing import Callable

from . import manual

# The clock's cap is only for hangs, so that a busy machine fails nothing.
PATIENCE = 900
LIMITS = []


class Unfit(Exception):
    """This machine cannot try the limit."""


@dataclass
class Limit:
    trial: Callable
    phrases: tuple  # where the manual states it
    sign: str = ""  # what shows that it was passed, where no message has its number
    has_edge: bool = True  # False if it counts something that no input sets exactly
    mib: int = 256
    cpu_seconds: int = 5

    @property
    def name(self):
        return f"{self.trial.__module__.rpartition('.')[2]}.{self.trial.__name__}"

    def check(self, bench):
        most = manual.stated(self.phrases)
        bench.cap(self.mib, self.cpu_seconds)
        if self.has_edge:
            said = self.trial(bench, most)
            assert said is None, f"{most} is not taken: {said[:1000]}"
        said = self.trial(bench, most + 1)
        assert said is not None, f"{most + 1} is taken"
        is_named = self.sign in said if self.sign else most in manual.numbers_in(said)
        assert is_named, f"{self.sign or most} is not named: {said[:1000]}"


def limit(*phrases, **options):
    return lambda trial: LIMITS.append(Limit(trial, phrases, **options))


def out_of_reach(name, *phrases, why):
    """For a limit that no command can reach here."""

    def trial(*_):
        raise Unfit(why)

    trial.__name__, trial.__module__ = name, "untried"
    limit(*phrases)(trial)


def need_root():
    if os.geteuid() != 0:
        raise Unfit("counting the machine needs root")


class Bench(contextlib.ExitStack):
    def __init__(self, built, folder):
        super().__init__()
        self.folder = folder
        self.upmu = built / "upmu"
        self.excess = built / "tests/soak/soak_excess"
        self.marked = built / "tests/cli/marked"
        self.cap(Limit.mib, Limit.cpu_seconds)

    def cap(self, mib, cpu_seconds):
        self.caps = {resource.RLIMIT_DATA: mib << 20, resource.RLIMIT_CPU: cpu_seconds}

    def apply_caps(self):
        for kind, most in self.caps.items():
            resource.setrlimit(kind, (most, most))

    def start(self, *argv, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(
            list(map(str, argv)),
            cwd=self.folder,
            env={**os.environ, "UPMU_STATE_DIR": str(self.folder / "state")},
            preexec_fn=self.apply_caps,
            start_new_session=True,
            **pipes | options,
        )
        self.enter_context(process)
        self.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
        return process

    def start_ready(self, *argv, **options):
        process = self.start(*argv, **options)
        assert process.stdout.readline(), f"{argv} has ended"
        return process

    def finish(self, process, given=b""):
        """As a trial returns. The output is kept in `out` and `said`."""
        texts = process.communicate(given, PATIENCE)
        self.out, self.said = ((text or b"").decode() for text in texts)
        assert process.returncode >= 0, f"ended by {signal.Signals(-process.returncode).name}"
        return self.said if process.returncode else None

    def run(self, *arguments, given=b"", **options):
        return self.finish(self.start(self.upmu, *arguments, **options), given)

    def must_run(self, *arguments, **options):
        refusal = self.run(*arguments, **options)
        assert refusal is None, refusal
        return self.out

    def json_lines(self):
        return [json.loads(line) for line in self.out.splitlines()]
