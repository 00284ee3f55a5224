# SPDX-License-Identifier: MIT
"""The stages of ./dev test. Each yields its cases."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Sequence

import abi
import lab.debian
import lab.modules
import lab.run
from commands import ROOT, TOOLS, Failure, build, build_folder, capture, output_of
from results import Case, Status, describe_exit, from_tap, skipped, unavailable

SKIP_STATUS = 77


def check(name: str, command: Sequence[str | Path]) -> Iterator[Case]:
    """A command that is one case."""
    result = capture(command)
    if result.returncode == SKIP_STATUS:
        yield unavailable(name, result.stdout.strip())
    elif result.returncode != 0:
        yield Case(name, Status.FAILED, result.stdout + describe_exit(result.returncode))
    else:
        yield Case(name, Status.PASSED)


def sources(language: str) -> list[str]:
    return output_of([TOOLS / "sources", language]).splitlines()


def unittests(folder: str) -> Iterator[Case]:
    files = sorted((ROOT / folder).glob("test_*.py"))
    if not files:
        raise Failure(f"{folder} holds no tests")
    for file in files:
        command = [sys.executable, str(TOOLS / "tap_unittest.py"), str(file)]
        result = capture(command, stderr=subprocess.PIPE)
        yield from from_tap(file.stem, result.stdout, result.returncode, log=result.stderr)


def logged_cases(entry: dict[str, Any], speaks_tap: bool) -> list[Case]:
    """The cases in one line of Meson's test log."""
    name, status = entry["name"].split(" / ")[-1], entry["returncode"]
    output, log = entry.get("stdout") or "", entry.get("stderr") or ""
    mishap = f"timed out after {entry['duration']:.0f} s" if entry["result"] == "TIMEOUT" else ""
    if speaks_tap:
        return from_tap(name, output, status, mishap, log)
    if entry["result"] == "SKIP":
        return [skipped(name, (output + log).strip())]
    if entry["result"] == "OK":
        return [Case(name, Status.PASSED)]
    return [Case(name, Status.FAILED, output + log + (mishap or describe_exit(status)))]


def meson_tests(flavour: str, selection: Sequence[str] = ()) -> Iterator[Case]:
    folder = build(flavour)
    yield Case("builds without warnings", Status.PASSED)

    log = folder / "meson-logs/testlog.json"
    log.unlink(missing_ok=True)
    command: list[str | Path] = ["meson", "test", "--no-rebuild", "-C", folder, *selection]
    if flavour != "gcc":
        command = [TOOLS / "sanitized", *command, "--timeout-multiplier=3"]
    result = capture(command)

    tests = json.loads((folder / "meson-info/intro-tests.json").read_text())
    tap = {test["name"] for test in tests if test["protocol"] == "tap"}
    cases = []
    for line in log.read_text().splitlines() if log.exists() else []:
        entry = json.loads(line)
        cases += logged_cases(entry, entry["name"].split(" / ")[-1] in tap)
    yield from cases
    explained = any(case.status is Status.FAILED for case in cases)
    if not cases or (result.returncode != 0 and not explained):
        yield Case("meson test", Status.FAILED, result.stdout)


def tidy() -> Iterator[Case]:
    folder = build("asan", "build.ninja")
    return check("clang-tidy", [sys.executable, TOOLS / "tidy.py", folder])


def fuzz() -> Iterator[Case]:
    for target in "events", "frames", "packets", "perf_data", "snapshot":
        yield from check(f"fuzz_{target}", [TOOLS / "fuzz", "--fixed", target])


def kmod() -> Iterator[Case]:
    """Kernel code is checked here and not by `tidy`, since it takes a kernel's headers."""
    newest, *older = lab.debian.KERNEL_META_PACKAGES
    try:
        for series in older:
            lab.modules.build(series)
            yield Case(f"builds for {series} without warnings", Status.PASSED)
        lab.modules.build(newest, lab.modules.SPARSE)
        yield Case(f"builds for {newest} without warnings, sparse's included", Status.PASSED)
    except lab.debian.Unavailable as reason:
        yield unavailable("modules", str(reason))
        return
    faults = lab.modules.dkms_faults(newest)
    yield Case("dkms.conf", Status.FAILED if faults else Status.PASSED, "\n".join(faults))
    folder, files = lab.modules.write_compile_commands(newest)
    yield from check("clang-tidy", [sys.executable, TOOLS / "tidy.py", folder, *files])


def types() -> Iterator[Case]:
    files = [name for name in sources("python") if "tests" not in Path(name).parts]
    os.environ["MYPYPATH"] = str(TOOLS)
    options = ["--strict", "--scripts-are-modules", f"--cache-dir={build_folder('mypy')}"]
    return check("mypy", ["mypy", *options, *files])


def manual() -> Iterator[Case]:
    os.environ["UPMU_BUILT"] = str(build("gcc"))
    return unittests("tests/manual")


def quick(names: Sequence[str]) -> Iterator[Case]:
    return meson_tests("gcc", names or ["--suite=unit"])


# In the order of a full run, the cheap ones first.
STAGES: dict[str, Callable[[], Iterable[Case]]] = {
    "format": lambda: check("clang-format", [TOOLS / "format", "--check"]),
    "shell": lambda: check("shellcheck", ["shellcheck", "--external-sources", *sources("shell")]),
    "types": types,
    "layers": lambda: check("includes", [sys.executable, TOOLS / "layering.py"]),
    "tools": lambda: unittests("tools/tests"),
    "gcc": lambda: meson_tests("gcc"),
    "abi": abi.check,
    "manual": manual,
    "asan": lambda: meson_tests("asan"),
    "tsan": lambda: meson_tests("tsan", ["--suite=threads"]),
    "install": lambda: unittests("tests/install"),
    "kmod": kmod,
    "tidy": tidy,
    "fuzz": fuzz,
    "guest": lambda: lab.run.run([]),
}

# The guest keeps one CPU busy for long. It runs beside the stages that no load can disturb.
BACKGROUND = "guest"
BESIDE_BACKGROUND = {"tidy", "fuzz"}

# Stages that take the names of tests.
SELECTIVE: dict[str, Callable[[Sequence[str]], Iterable[Case]]] = {
    "quick": quick,
    "guest": lab.run.run,
}
