# SPDX-License-Identifier: MIT
"""The sweep passes a program that handles its failure, and notices each flaw of flawed.c."""

from runs import Scenario
from sweep import sweep

FLAWS = {
    **{kind: f"leaked {kind}" for kind in ("memory", "mapping", "descriptor", "file", "thread")},
    "signal": "ends by a signal",
    "silent": "silently differs",
    "cause": "names another cause",
    "fix": "gives no why and fix",
}
# These show only once the patience is spent.
SLOW_FLAWS = {"hang": "hangs", "process": "leaked process"}


def cases(bench, with_waits):
    with bench.cleared():
        yield "a sound program passes", sweep(bench, Scenario([bench.flawed, "none"]))[1]
        for flaw, complaint in (FLAWS | SLOW_FLAWS if with_waits else FLAWS).items():
            reports = sweep(bench, Scenario([bench.flawed, flaw], patience=5))[1]
            is_noticed = len(reports) == 1 and complaint in reports[0]
            yield f"notices '{complaint}'", [] if is_noticed else [f"it said: {reports}"]
