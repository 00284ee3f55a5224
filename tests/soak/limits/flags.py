# SPDX-License-Identifier: MIT
"""The flags that take a number. Each range is in its flag's paragraph, and in its refusal."""

import re
import signal
import subprocess
from dataclasses import dataclass
from decimal import Decimal

from commands import ROOT

from . import manual
from .trial import LIMITS, need_root

EXAMPLE = ROOT / "examples/generated-trace"
STAT = ["stat", "-e", "faults", "FLAG", "true"]
TOP = ["top", "-j", "-e", "faults", "--by", "cgroup", "FLAG"]
SERVE = ["serve", "-e", "faults", "--by", "cgroup", "--textfile", "a.prom", "--listen", 0, "FLAG"]
BUDGET = ["sched", "budget", "-e", "faults", "--limit", "1M/s", "FLAG", "true"]
PROTECT = ["sched", "protect", "--victim", "VICTIM", "--progress", "faults", "FLAG", "true"]
RECORD = ["trace", "record", "FLAG", "true"]


@dataclass
class Range:
    line: list
    flag: str
    unit: str = ""

    @property
    def page(self):
        return "-".join(self.line[: 2 if self.line[0] == "trace" else 1])

    @property
    def name(self):
        return f"flags.{self.page} {self.flag}"

    def refusal_of(self, bench, value, seconds):
        """One that runs for so long was content with its flags, and is asked to end."""
        words = {"FLAG": f"{self.flag}={value:f}{self.unit}"}
        if "VICTIM" in self.line:
            words["VICTIM"] = bench.start("cat").pid
        line = (words.get(word, word) for word in self.line)
        process = bench.start(bench.upmu, *line, stdout=subprocess.DEVNULL)
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            process.terminate()
        if process.wait(60) in (-signal.SIGTERM, 128 + signal.SIGTERM):
            return None
        said = bench.finish(process)
        # Without a tracer, a recording gets as far as finding that out.
        return None if said and self.line is RECORD and "CoreSight" in said else said

    def check(self, bench):
        if self.line in (TOP, SERVE):
            need_root()
        text = manual.paragraph_of(self.page, self.flag)
        stated = re.search(r"\b[Ff]rom\s(-?\d\S*\sto\s\d\S*)", " ".join(text.split()))
        assert stated, f"the manual gives no range: {text}"
        ends = manual.numbers_in(stated[1])
        least, most = (Decimal(str(end)) for end in ends)
        below = least - (1 if least == int(least) else least / 10)
        for value in least, most:
            said = self.refusal_of(bench, value, 1)
            assert said is None, f"{value} is not taken: {said}"
        for value in below, most + 1, Decimal(2**64) + least:
            said = self.refusal_of(bench, value, 30)
            assert said is not None, f"{value} is taken"
            assert set(ends) <= set(manual.numbers_in(said.partition("fix:")[2])), said


LIMITS += [
    Range(STAT, "--interval-print"),
    Range(["stat", "-I", 10, *STAT[1:]], "--interval-count"),
    Range(["stat", "-e", "faults", "FLAG", "sleep", 0.1], "--timeout"),
    Range(STAT, "--delay"),
    Range(["stat", "--quiet", "-e", "faults", "FLAG", "sleep", 0.1], "--repeat"),
    *(Range(TOP, flag) for flag in ("--interval", "--count", "--depth")),
    *(Range(SERVE, flag) for flag in ("--interval", "--depth", "--max-cgroups", "--expire")),
    *(Range(SERVE, flag) for flag in ("--timeout", "--max-rate")),
    *(Range(BUDGET, flag) for flag in ("--period", "--max-pause", "--duration")),
    Range(PROTECT, "--slowdown", "%"),
    Range(["trace", "decode", "FLAG", EXAMPLE], "--threads"),
    *(Range(RECORD, flag) for flag in ("--cycle-threshold", "--flush-interval")),
]
