# SPDX-License-Identifier: MIT
"""What the tests of generated trace share: runs of the example program, and sets of features."""

import atexit
import dataclasses
import functools
import itertools
import os
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from encoder import execution
from encoder.features import Features
from encoder.perf_data import Layout, write_perf_data
from encoder.recording import Recording

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))
from support import CommandTest

SETS = tuple(execution.TARGETS)
SEEDS = range(1, 1 + int(os.environ.get("UPMU_TRACE_SEEDS", 1)))
SERIALS = itertools.count()
EVERYTHING = {
    "version": "ete",
    "sync_period": 150,
    "speculation": 12,
    "return_stack": True,
    "interrupts": 60,
    "context_id": True,
    "vmid": True,
    "timestamps": 70,
    "cycle_counts": 24,
    "q_elements": 50,
    "source_addresses": 30,
    "transactions": 80,
    "overflows": 400,
}
# Each with a packet that shows that the feature is in use, as OpenCSD's lister names it.
FEATURES = {
    "plain": ({"sync_period": 0, "system_calls": False}, "I_ATOM_F3"),
    "syncs": ({"sync_period": 20, "version": "4.6"}, "I_ASYNC"),
    "speculation": ({"speculation": 20, "sync_period": 100}, "I_CANCEL_F3"),
    "shallow speculation": ({"speculation": 1, "interrupts": 30}, "I_MISPREDICT"),
    "return stack": ({"return_stack": True, "interrupts": 300}, "I_ADDR_S"),
    "branch broadcast": ({"branch_broadcast": True}, "I_ADDR_MATCH"),
    "interrupts": ({"interrupts": 5, "sync_period": 60}, "I_EXCEPT"),
    "context": ({"context_id": True, "sync_period": 200}, "CID=0x000003e8"),
    "vmid": ({"vmid": True, "version": "4.1"}, "VMID=0x03e8"),
    "timestamps": ({"timestamps": 10, "sync_period": 500}, "I_TIMESTAMP"),
    "cycle counts": ({"cycle_counts": 8, "timestamps": 100}, "I_CCNT_F3"),
    "q elements": ({"q_elements": 10, "version": "4.3"}, "I_Q"),
    "source addresses": ({"source_addresses": 3, "version": "ete"}, "I_SRC_ADDR"),
    "transactions": ({"transactions": 20, "version": "ete", "sync_period": 99}, "I_TRANS_FAIL"),
    "overflows": ({"overflows": 100, "speculation": 5}, "I_DISCARD"),
    "everything": (EVERYTHING, "I_CANCEL_F1"),
    "everything but a return stack": ({**EVERYTHING, "return_stack": False}, "I_COMMIT"),
}


@functools.cache
def workshop():
    if missing := execution.missing_tools():
        raise unittest.SkipTest(f"generating trace needs {', '.join(missing)}")
    folder = Path(tempfile.mkdtemp(prefix="upmu-test-"))
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def run_of(name, instruction_set="A64", *flags):
    folder = workshop() / str(next(SERIALS))
    folder.mkdir()
    program = folder / f"{name}-{instruction_set}"
    source = execution.PROGRAMS / f"{name}.c"
    return execution.run(execution.build(source, program, instruction_set, flags))


def tour(instruction_set="A64"):
    return run_of("tour", instruction_set, "-DROUNDS=2")


def linked():
    """A dynamically linked program, traced from the loader's first instruction."""
    library = execution.SYSROOT / "lib/libc.so.6"
    if not library.exists():
        raise unittest.SkipTest(f"needs {library}")
    return run_of("linked", "A64", "-pie", library)


@functools.cache
def kernel():
    return execution.kernel(workshop())


def path_of(run):
    return run.images[0].elf.path


def each_feature(test, features=FEATURES):
    """Yields a subtest, its Recording and its telltale packet. Half of them trace the kernel."""
    for (i, name), (j, instruction_set), seed in itertools.product(
        enumerate(features), enumerate(SETS), SEEDS
    ):
        switches, telltale = features[name]
        handler = kernel() if (i + j + seed) % 2 else None
        chosen = Features(**switches, seed=seed)
        recording = Recording([tour(instruction_set)], [chosen], kernel=handler)
        yield test.subTest(name, set=instruction_set, seed=seed), recording, telltale


def crowd(features, cpus=3, apart=True, **schedule):
    """The three builds at once, taking turns. Unless `apart`, the 32-bit two share addresses."""
    runs = [tour("A64"), tour("A32"), tour("T32").moved(0x70000000) if apart else tour("T32")]
    each = [dataclasses.replace(features, seed=cpu + 1) for cpu in range(cpus)]
    return Recording(runs, each, **{"time_slice": 500, **schedule})


def assert_same_lines(test, found, expected):
    """unittest's own comparison takes minutes over long lists."""
    for i, (one, other) in enumerate(itertools.zip_longest(found, expected)):
        if one != other:
            around = slice(max(i - 4, 0), i + 3)
            test.fail(f"line {i + 1}: found {found[around]}, expected {expected[around]}")
    test.assertTrue(expected)


class TraceTest(CommandTest):
    def environment(self, extra=None):
        return super().environment({"PERF_BUILDID_DIR": str(self.folder), **(extra or {})})

    def record(self, run, features=Features(), layout=Layout(), **schedule):
        path = self.folder / f"{next(SERIALS)}.data"
        write_perf_data(Recording([run], [features], **schedule), path, layout)
        return path

    def report(self, *arguments, warns=""):
        """Standard error must hold `warns`, or be empty by default. With None, anything goes."""
        result = self.run_upmu("trace", "report", *arguments)
        if warns:
            self.assertIn(warns, result.stderr)
        elif warns is not None:
            self.assertEqual(result.stderr, "")
        return result.stdout
