# SPDX-License-Identifier: MIT
"""Fails each allocation and each system call of each scenario in turn, and writes TAP."""

import argparse
import fnmatch
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))

import planted
import scenarios
from runs import Bench, Unavailable
from sweep import sweep

# The programs under test can then see and signal nothing but ours, and every orphan comes to us.
ALONE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python3 tests/faults", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the part that ./dev test runs")
    parser.add_argument("--each", type=int, metavar="N", help="at most N faults at each site")
    parser.add_argument("--fault", metavar="SITE.N", help="only this one, with all its output")
    parser.add_argument("build", type=Path, help="a build folder with the target fault_programs")
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help="a name or a glob")
    return parser.parse_intermixed_args()


def cases(bench, arguments):
    """Yields each one's name and complaints."""
    patterns = arguments.names or (scenarios.QUICK if arguments.quick else ["*"])
    if not arguments.names:
        yield from planted.cases(bench, with_waits=not arguments.quick)
    for name, prepare in scenarios.ALL.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            continue
        started = time.monotonic()
        try:
            with bench.cleared():
                each = 1 if arguments.quick else arguments.each
                tally, complaints = sweep(bench, prepare(bench), each, arguments.fault)
        except Unavailable as reason:
            yield f"{name} # SKIP {reason}", []
        else:
            print(f"{name}: {tally}, in {time.monotonic() - started:.1f} s", file=sys.stderr)
            yield name, complaints


def main():
    arguments = parse_arguments()
    if os.getpid() != 1:
        if os.geteuid() != 0 or subprocess.run([*ALONE, "true"]).returncode:
            print("1..0 # SKIP needs root, and a pid namespace")
            return 0
        os.execvp(ALONE[0], [*ALONE, sys.executable, "-B", *sys.argv])
    number = failures = 0
    with tempfile.TemporaryDirectory(prefix="upmu-faults-") as folder:
        bench = Bench(arguments.build.resolve(), Path(folder))
        for number, (name, complaints) in enumerate(cases(bench, arguments), 1):
            print("not ok" if complaints else "ok", number, name, flush=True)
            for line in "\n".join(complaints).splitlines():
                print("#", line, flush=True)
            failures += bool(complaints)
    print(f"1..{number}")
    return int(failures > 0 or number == 0)


sys.exit(main())
