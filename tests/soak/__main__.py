# SPDX-License-Identifier: MIT
"""./dev soak: the trials that take too long for ./dev test.

A part is a module here whose run(*arguments) yields its cases, as a stage of ./dev test does.
"""

import functools
import importlib
import os
import signal
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "tools"), str(ROOT / "tests/cli")]

import run_tests

# In the order of a full run.
PARTS = ["checks", "faults", "limits", "load"]


def main(arguments):
    os.environ.setdefault("UPMU_SHARED", str(ROOT.parent / "shared"))
    # So that a part clears up after itself.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if arguments and arguments[0] not in PARTS:
        print(f"dev: no such part: {arguments[0]}; there are {' '.join(PARTS)}", file=sys.stderr)
        return 2
    return run_tests.run(
        {
            name: functools.partial(importlib.import_module(name).run, *arguments[1:])
            for name in arguments[:1] or PARTS
        }
    )


try:
    sys.exit(main(sys.argv[1:]))
except KeyboardInterrupt:
    sys.exit(130)
