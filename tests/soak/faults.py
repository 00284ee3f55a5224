# SPDX-License-Identifier: MIT
"""faults [asan] [SCENARIO...]: the whole sweep of tests/faults, whose tallies it prints."""

import subprocess
import sys

from commands import ROOT, TOOLS, build
from results import from_tap


def run(*arguments):
    is_sanitized = arguments[:1] == ("asan",)
    built = build("asan" if is_sanitized else "gcc", "fault_programs")
    argv = [sys.executable, "-B", ROOT / "tests/faults", built, *arguments[is_sanitized:]]
    print(flush=True)
    done = subprocess.run(
        [TOOLS / "sanitized"] * is_sanitized + argv, stdout=subprocess.PIPE, text=True
    )
    return from_tap("sweep", done.stdout, done.returncode)
