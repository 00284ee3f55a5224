# SPDX-License-Identifier: MIT
"""limits [WORDS]: each limit that the manual states holds at its edge, and is named just past it.

The numbers come from the manual, so neither it nor the code can change alone.
"""

import subprocess
import tempfile
import traceback
from pathlib import Path

from commands import build
from results import Case, Status, skipped

from . import counting, flags, manual, reporting, serving, tracing  # they add to LIMITS
from .trial import LIMITS, Bench, Unfit


def judge(limit, bench):
    try:
        limit.check(bench)
    except Unfit as reason:
        return skipped(limit.name, str(reason))
    except (AssertionError, OSError, LookupError, ValueError, subprocess.SubprocessError):
        return Case(limit.name, Status.FAILED, traceback.format_exc(-2)[-2000:])
    return Case(limit.name, Status.PASSED)


def run(words=""):
    built = build("gcc", "upmu", "tests/soak/soak_excess", "tests/cli/marked")
    for limit in LIMITS:
        if words in limit.name:
            with tempfile.TemporaryDirectory(prefix="upmu-soak-") as folder:
                with Bench(built, Path(folder)) as bench:
                    case = judge(limit, bench)
            yield case
    if not words:
        untried = "\n".join(manual.unread_numbers())
        yield Case("every limit has a trial", Status.FAILED if untried else Status.PASSED, untried)
