#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Runs clang-tidy on every C file, or on those named: tidy.py CLANG_BUILD_FOLDER [FILE...]"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOLS = Path(__file__).resolve().parent
ROOT = TOOLS.parent


def write_database(build: Path, folder: Path) -> None:
    """Keeps one command a file, since clang-tidy would check it once for each of its targets."""
    commands: dict[Path, object] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        commands.setdefault(Path(entry["directory"], entry["file"]).resolve(), entry)
    (folder / "compile_commands.json").write_text(json.dumps(list(commands.values())))


def main(arguments: list[str]) -> int:
    found = subprocess.run([TOOLS / "clang-tool", "tidy"], stdout=subprocess.PIPE, text=True)
    if found.returncode != 0:
        return found.returncode
    files = [Path(name).resolve() for name in arguments[1:]]
    if not files:
        names = subprocess.check_output([TOOLS / "sources", "c"], text=True).splitlines()
        files = [ROOT / name for name in names if name.endswith(".c")]

    with tempfile.TemporaryDirectory() as database:
        write_database(Path(arguments[0]), Path(database))
        # A file that this build lacks, such as a guest test, borrows a neighbour's command.
        command = [found.stdout.strip(), "--quiet", "-p", database]
        command += [f"--extra-arg=-I{ROOT / folder}" for folder in ("include", "tests/support")]

        def check(file: Path) -> subprocess.CompletedProcess[str]:
            return subprocess.run([*command, str(file)], capture_output=True, text=True)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            failures = [result for result in pool.map(check, files) if result.returncode != 0]
    for failure in failures:
        print(failure.stdout or failure.stderr, end="")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
