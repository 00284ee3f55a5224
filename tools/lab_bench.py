#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Runs a benchmark's script in the lab, and prints its figures: lab_bench.py SCRIPT"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from commands import ROOT, Failure, build_folder
from lab import catalogue, cross, debian, guest, modules, run
from results import Status


def main(script: Path) -> int:
    os.environ.setdefault("UPMU_SHARED", str(ROOT.parent / "shared"))
    test = catalogue.read_test(script.resolve())
    work = build_folder("lab")
    work.mkdir(parents=True, exist_ok=True)
    try:
        sysroot, kernel = run.fetch()
        test.environment["UPMU_MODULES"] = str(modules.build(run.kernel_series()))
    except debian.Unavailable as reason:
        print(f"{test.name}: left out, as there is no lab: {reason}")
        return 0
    lab = run.assemble(sysroot, kernel, cross.build_project(sysroot, work), work)
    for case in guest.run_tests(lab, [test]):
        if case.status is not Status.PASSED:
            raise Failure(case.detail)
    for line in guest.read(work / f"boot-{test.name}/0.tap").splitlines():
        if line.startswith("# "):
            print(line.removeprefix("# "))
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1])))
    except Failure as failure:
        sys.exit(str(failure))
