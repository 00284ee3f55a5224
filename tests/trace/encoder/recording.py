# SPDX-License-Identifier: MIT
"""Schedules processes on CPUs, and collects what the CPUs' trace units write."""

import collections
import itertools
import types

from .tracer import Tracer

FIRST_PID = 1000

# What one trace unit wrote between being turned on and off. It begins with a sync.
Session = collections.namedtuple("Session", "cpu pid time data")


def default_trace_id(cpu):
    return 0x10 + 2 * cpu


class Recording:
    """
    `features` has one Features for each CPU. A process runs `time_slice` blocks at a time, each
    time on the next CPU if `migrate`. A trace unit is turned off between slices, as when perf
    follows a task, unless `system_wide`. If there are `filters`, which are ranges of addresses,
    only blocks that start in one are traced.
    """

    def __init__(
        self,
        executions,
        features,
        *,
        kernel=None,
        time_slice=1 << 62,
        migrate=False,
        system_wide=False,
        trace_ids=None,
        filters=(),
    ):
        self.processes = dict(enumerate(executions, FIRST_PID))
        self.kernel, self.sessions = kernel, []
        clock = types.SimpleNamespace(now=0x123456789A)
        trace_ids = trace_ids or map(default_trace_id, itertools.count())
        self.tracers = [Tracer(*own, clock, kernel, filters) for own in zip(features, trace_ids)]
        waiting = {pid: collections.deque(run.blocks) for pid, run in self.processes.items()}
        started = {}
        for turn in itertools.count():
            for pid, blocks in waiting.items():
                cpu = (pid - FIRST_PID + turn * migrate) % len(self.tracers)
                started.setdefault(cpu, (pid, clock.now))
                self.tracers[cpu].run(pid, blocks, time_slice)
                if not system_wide:
                    self._stop(started)
            waiting = {pid: blocks for pid, blocks in waiting.items() if blocks}
            if not waiting:
                break
        self._stop(started)

    def _stop(self, started):
        for cpu, (pid, time) in started.items():
            self.sessions.append(Session(cpu, pid, time, self.tracers[cpu].stop()))
        started.clear()

    def stream(self, cpu):
        return b"".join(session.data for session in self.sessions if session.cpu == cpu)

    def events(self):
        """What `upmu trace decode --format events` should print, by trace ID."""
        tracers = sorted(self.tracers, key=lambda tracer: tracer.trace_id)
        return [line for tracer in tracers for line in tracer.events]

    def ranges(self):
        return [line for line in self.events() if is_range(line)]


def is_range(line):
    return line.endswith((" E", " N"))
