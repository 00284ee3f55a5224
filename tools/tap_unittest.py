#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Runs a unittest file and writes TAP: tap_unittest.py FILE [CLASS[.METHOD]...]"""

from __future__ import annotations

import importlib
import os
import sys
import unittest
from pathlib import Path
from typing import Any, TextIO


class TapResult(unittest.TestResult):
    """One line for each test method, however many subtests it has."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self.stream = stream
        self.count = 0
        self.failed = False
        self.running = False
        self.problems: list[str] = []
        self.skips: list[str] = []

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self.running = True

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        self.running = False
        self.report(test)

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        super().addError(test, err)
        self.problems.append(self.errors[-1][1])
        self.report_if_fixture(test)

    def addFailure(self, test: unittest.TestCase, err: Any) -> None:
        super().addFailure(test, err)
        self.problems.append(self.failures[-1][1])

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        super().addSubTest(test, subtest, err)
        if err is not None:
            recorded = self.failures if issubclass(err[0], test.failureException) else self.errors
            self.problems.append(f"{subtest}\n{recorded[-1][1]}")

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        super().addSkip(test, reason)
        self.skips.append(" ".join(reason.split()))
        self.report_if_fixture(test)

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:
        self.skips.append("known to fail")

    def addUnexpectedSuccess(self, test: unittest.TestCase) -> None:
        self.problems.append("passed, although marked as known to fail")

    def report_if_fixture(self, test: unittest.TestCase) -> None:
        """setUpClass and its kin fail or skip outside any test."""
        if not self.running:
            self.report(test)

    def report(self, test: unittest.TestCase) -> None:
        self.count += 1
        name = test.id().removeprefix(f"{type(test).__module__}.").replace("#", " ")
        if self.problems:
            self.failed = True
            lines = [f"not ok {self.count} - {name}"]
            lines += [f"# {line}" for line in "\n".join(self.problems).splitlines()]
        elif self.skips:
            lines = [f"ok {self.count} - {name} # SKIP {'; '.join(dict.fromkeys(self.skips))}"]
        else:
            lines = [f"ok {self.count} - {name}"]
        print("\n".join(lines), file=self.stream, flush=True)
        self.problems.clear()
        self.skips.clear()


def main(arguments: list[str]) -> int:
    if not arguments:
        print(__doc__, file=sys.stderr)
        return 2
    path = Path(arguments[0]).resolve()
    os.environ.setdefault("UPMU_SHARED", str(Path(__file__).resolve().parents[2] / "shared"))

    # What the tests and their children print must not be taken for TAP.
    tap = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="backslashreplace")
    os.dup2(2, 1)

    sys.dont_write_bytecode = True
    sys.path.insert(0, str(path.parent))
    module = importlib.import_module(path.stem)
    loader = unittest.defaultTestLoader
    if arguments[1:]:
        suite = loader.loadTestsFromNames(arguments[1:], module)
    else:
        suite = loader.loadTestsFromModule(module)

    print("TAP version 13", file=tap, flush=True)
    result = TapResult(tap)
    suite.run(result)
    if result.count == 0:
        print(f"Bail out! {path.name} holds no tests", file=tap, flush=True)
        return 1
    print(f"1..{result.count}", file=tap, flush=True)
    return int(result.failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
