#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Runs the stages of ./dev test, going on after a failure, and adds up their cases."""

from __future__ import annotations

import functools
import os
import sys
import textwrap
import time
from typing import Callable, Iterable, Mapping

from commands import ROOT, Failure
from results import Case, Status
from stages import SELECTIVE, STAGES

Stage = Callable[[], Iterable[Case]]

DETAIL_LINES = 120


def tally(cases: list[Case]) -> str:
    return ", ".join(f"{sum(c.status is s for c in cases)} {s.value}" for s in Status)


def shorten(detail: str) -> str:
    lines = detail.strip().splitlines()
    if len(lines) > DETAIL_LINES:
        half = DETAIL_LINES // 2
        lines[half:-half] = [f"[{len(lines) - DETAIL_LINES} lines left out]"]
    return "\n".join(lines)


def run_stage(name: str, stage: Stage) -> list[Case]:
    print(f"{name:8}", end="", flush=True)
    started = time.monotonic()
    cases: list[Case] = []
    try:
        for case in stage():
            cases.append(case)
    except (Failure, OSError) as error:
        cases.append(Case("could not finish", Status.FAILED, str(error)))
    print(f"{time.monotonic() - started:4.0f} s  {tally(cases)}")
    for case in cases:
        case.name = f"{name}: {case.name}"
        if case.status is Status.FAILED:
            print(f"\n  FAILED {case.name}\n{textwrap.indent(shorten(case.detail), '    ')}\n")
    return cases


def run(stages: Mapping[str, Stage]) -> int:
    cases = [case for name, stage in stages.items() for case in run_stage(name, stage)]
    print()
    for case in cases:
        if case.status is Status.SKIPPED:
            print(f"SKIPPED {case.name}: {case.detail}")
    failures = [case for case in cases if case.status is Status.FAILED]
    for case in failures:
        print(f"FAILED {case.name}")
    print(tally(cases))
    return int(bool(failures))


def main(arguments: list[str]) -> int:
    os.environ.setdefault("UPMU_SHARED", str(ROOT.parent / "shared"))
    # Stages run in other folders than the caller's.
    for variable in ("UPMU_SHARED", "UPMU_BUILD", "UPMU_LAB_CACHE"):
        if os.environ.get(variable):
            os.environ[variable] = os.path.realpath(os.environ[variable])

    if arguments and arguments[0] in SELECTIVE:
        return run({arguments[0]: functools.partial(SELECTIVE[arguments[0]], arguments[1:])})
    for name in arguments:
        if name not in STAGES:
            print(f"dev: no such stage: {name}; there are {' '.join(STAGES)}", file=sys.stderr)
            return 2
    return run({name: STAGES[name] for name in arguments or STAGES})


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
