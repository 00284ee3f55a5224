#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Runs clang-tidy on every C file, or on those named: tidy.py CLANG_BUILD_FOLDER [FILE...]"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOLS = Path(__file__).resolve().parent
ROOT = TOOLS.parent

# The analyzer spends nearly all its time in the few functions that exhaust its budget of paths.
# A sixth of the default budget keeps a full run short.
ANALYZER_OPTIONS = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=40000"]
# The build compiles these by a command of its own, which is not in the database.
BPF_FLAGS = ["--", "-target", "bpf", "-O2", "-g", "-idirafter", "/usr/include", f"-I{ROOT / 'src'}"]
BORROWED_INCLUDES = ["include", "tests/support", "tests/trace"]
FINDING = re.compile(r"^(.+?)(:\d+:\d+: error: .*?)(?:,-warnings-as-errors(]))?$", re.MULTILINE)


def write_database(build: Path, folder: Path) -> None:
    """Keeps one command a file, since clang-tidy would check it once for each of its targets."""
    commands: dict[Path, object] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        commands.setdefault(Path(entry["directory"], entry["file"]).resolve(), entry)
    (folder / "compile_commands.json").write_text(json.dumps(list(commands.values())))


def summarise(failure: subprocess.CompletedProcess[str], build: Path) -> list[str]:
    """One line for each finding, without the notes that trace its path."""
    findings = FINDING.findall(failure.stdout)
    lines = [os.path.relpath(build / file, ROOT) + text + end for file, text, end in findings]
    return lines or [failure.stdout + failure.stderr]


def main(arguments: list[str]) -> int:
    found = subprocess.run([TOOLS / "clang-tool", "tidy"], stdout=subprocess.PIPE, text=True)
    if found.returncode != 0:
        return found.returncode
    build = Path(arguments[0])
    files = [Path(name).resolve() for name in arguments[1:]]
    if not files:
        names = subprocess.check_output([TOOLS / "sources", "c"], text=True).splitlines()
        files = [ROOT / name for name in names if name.endswith(".c")]
        # The stage kmod names the kernel's modules, with commands of their own.
        files = [file for file in files if not file.with_name("Kbuild").exists()]

    with tempfile.TemporaryDirectory() as database:
        write_database(build, Path(database))
        # A file that this build lacks, such as a guest test, borrows a neighbour's command.
        command = [found.stdout.strip(), "--quiet", "-p", database]
        command += [f"--extra-arg=-I{ROOT / folder}" for folder in BORROWED_INCLUDES]
        command += [f"--extra-arg={option}" for option in ANALYZER_OPTIONS]

        def check(file: Path) -> subprocess.CompletedProcess[str]:
            flags = BPF_FLAGS if file.name.endswith(".bpf.c") else []
            return subprocess.run([*command, str(file), *flags], capture_output=True, text=True)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            failures = [result for result in pool.map(check, files) if result.returncode != 0]
    if arguments[1:]:
        print("".join(failure.stdout + failure.stderr for failure in failures), end="")
    elif failures:
        lines = [line for failure in failures for line in summarise(failure, build)]
        print("\n".join(dict.fromkeys(lines)))
        print(f"For the reasoning, run: tools/tidy.py {build} FILE")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
