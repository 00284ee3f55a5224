# SPDX-License-Identifier: MIT
"""Test cases, and how a program's TAP output and ending become them."""

from __future__ import annotations

import enum
import os
import re
from dataclasses import dataclass


class Status(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass
class Case:
    name: str
    status: Status
    detail: str = ""  # a failure's output, or a skip's reason


RESULT = re.compile(r"(not )?ok\b\s*\d*\s*-?\s*(.*?)\s*(?:#\s*skip\S*\s*(.*))?$", re.IGNORECASE)
PLAN = re.compile(r"1\.\.(\d+)\s*(?:#\s*skip\S*\s*(.*))?$", re.IGNORECASE)


def unavailable(name: str, reason: str) -> Case:
    """A check whose tools cannot be had. CI must have them all."""
    if os.environ.get("CI") == "true":
        return Case(name, Status.FAILED, f"CI may not skip this: {reason}")
    return Case(name, Status.SKIPPED, reason)


def skipped(name: str, reason: str) -> Case:
    if not reason:
        return Case(name, Status.FAILED, "skipped without a reason")
    return Case(name, Status.SKIPPED, reason)


def describe_exit(status: int) -> str:
    """How a program ended, or "" if it ended well."""
    if status < 0:
        return f"was ended by signal {-status}"
    return f"exited with status {status}" if status else ""


def from_tap(program: str, tap: str, status: int, mishap: str = "", log: str = "") -> list[Case]:
    """One case for each result, and a failure for a program that did not finish properly.

    `mishap` is what cut it short, such as a timeout. `log` is its other output.
    """
    cases: list[Case] = []
    planned = None
    loose = []
    for line in tap.splitlines():
        if line.startswith(("ok", "not ok")) and (result := RESULT.match(line)):
            name = f"{program}: {result[2] or len(cases) + 1}"
            if result[1]:
                cases.append(Case(name, Status.FAILED))
            elif result[3] is not None:
                cases.append(skipped(name, result[3]))
            else:
                cases.append(Case(name, Status.PASSED))
        elif plan := PLAN.match(line):
            planned = int(plan[1])
            if planned == 0 and plan[2] and status == 0 and not mishap and not cases:
                return [skipped(program, plan[2])]
        elif line.startswith("Bail out!"):
            mishap = mishap or line
        elif line.startswith("#") and cases:
            if cases[-1].status is Status.FAILED:
                cases[-1].detail += line[2:] + "\n"
        elif not line.startswith("TAP version"):
            loose.append(line)

    failures = [case for case in cases if case.status is Status.FAILED]
    # Status 1 is how a program says that one of its tests failed.
    if not mishap and not (status == 1 and failures):
        mishap = describe_exit(status)
    if not mishap and not cases:
        mishap = "ran no test"
    if not mishap and planned != len(cases):
        mishap = f"reported {len(cases)} tests, but planned {planned}"

    other_output = "\n".join([*loose, log]).strip()
    if mishap:
        cases.append(Case(program, Status.FAILED, f"{other_output}\n{mishap}".strip()))
    elif failures:
        failures[-1].detail += other_output
    return cases
