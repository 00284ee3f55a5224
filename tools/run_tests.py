#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Runs the stages of ./dev test, going on after a failure, and adds up their cases."""

from __future__ import annotations

import functools
import os
import sys
import textwrap
import time
from multiprocessing.pool import ThreadPool
from typing import Callable, Iterable, Iterator, Mapping

from commands import ROOT, Failure
from results import Case, Status
from stages import BACKGROUND, BESIDE_BACKGROUND, SELECTIVE, STAGES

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


def collect(stage: Stage) -> tuple[list[Case], float]:
    """Gives its cases and its seconds."""
    started = time.monotonic()
    cases: list[Case] = []
    try:
        for case in stage():
            cases.append(case)
    except (Failure, OSError) as error:
        cases.append(Case("could not finish", Status.FAILED, str(error)))
    return cases, time.monotonic() - started


def report(name: str, outcome: Callable[[], tuple[list[Case], float]]) -> list[Case]:
    print(f"{name:8}", end="", flush=True)
    cases, seconds = outcome()
    print(f"{seconds:4.0f} s  {tally(cases)}")
    for case in cases:
        case.name = f"{name}: {case.name}"
        if case.status is Status.FAILED:
            print(f"\n  FAILED {case.name}\n{textwrap.indent(shorten(case.detail), '    ')}\n")
    return cases


def run_each(stages: Mapping[str, Stage]) -> Iterator[Case]:
    names = list(stages)
    background = None
    # Its threads do not keep an interrupted run alive.
    with ThreadPool(1) as pool:
        for place, name in enumerate(names):
            between = names[place : names.index(BACKGROUND)] if BACKGROUND in names else []
            if not background and between and set(between) <= BESIDE_BACKGROUND:
                background = pool.apply_async(collect, [stages[BACKGROUND]])
            if background and name == BACKGROUND:
                yield from report(name, background.get)
            else:
                yield from report(name, functools.partial(collect, stages[name]))


def run(stages: Mapping[str, Stage]) -> int:
    cases = list(run_each(stages))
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
