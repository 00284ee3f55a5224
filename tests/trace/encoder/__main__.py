# SPDX-License-Identifier: MIT
"""Generates trace from programs run under QEMU: python3 tests/trace/encoder [OPTION...] FOLDER"""

import argparse
import dataclasses
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path[0] = str(Path(__file__).resolve().parent.parent)

from encoder import execution
from encoder.features import Features
from encoder.perf_data import Layout, write_perf_data
from encoder.recording import Recording
from encoder.snapshot import write_snapshot


def byte_count(text):
    shift = {"K": 10, "M": 20, "G": 30}.get(text[-1:], 0)
    return int(text[:-1] if shift else text) << shift


def add_fields(group, kind):
    for field in dataclasses.fields(kind):
        how = {"type": field.type}
        if field.type is bool:
            how = {"action": argparse.BooleanOptionalAction}
        flag = "--" + field.name.replace("_", "-")
        group.add_argument(flag, default=field.default, help=field.metadata["help"], **how)


def from_fields(kind, options):
    return kind(**{field.name: getattr(options, field.name) for field in dataclasses.fields(kind)})


def parse():
    parser = argparse.ArgumentParser(prog="encoder", description=__doc__)
    parser.add_argument("folder", type=Path, help="gets the trace, the code and expected.events")
    add = parser.add_argument_group("what runs").add_argument
    add("--program", type=Path, default=execution.PROGRAMS / "tour.c", help="C source, or ELF")
    add("--set", choices=execution.TARGETS, default="A64", help="to compile for")
    add("--rounds", type=int, default=4, help="of tour.c, each of about 6,500 instructions")
    add("--flag", action="append", default=[], help="for the compiler, as in --flag=-O0")
    add("--bias", type=lambda text: int(text, 0), help="added to the program's own addresses")
    add("--kernel", action="store_true", help="trace a stand-in kernel's exception handler")
    add("--filter", action="append", default=[], help="a function to trace, and none but these")
    add("--processes", type=int, default=1)
    add("--cpus", type=int, default=1)
    add("--time-slice", type=int, default=1 << 62, help="in blocks")
    add("--migrate", action="store_true", help="change CPU after each time slice")
    add("--system-wide", action="store_true", help="keep tracing from one time slice to the next")
    add("--trace-id", type=lambda text: int(text, 0), default=0x10, help="the first CPU's")
    add_fields(parser.add_argument_group("trace (a period is in blocks, and 0 is never)"), Features)
    group = parser.add_argument_group("container")
    group.add_argument("--perf", action="store_true", help="FOLDER/perf.data, and no snapshot")
    group.add_argument("--size", type=byte_count, default=0, help="repeat the run, as in 256M")
    group.add_argument("--frame-syncs", type=int, default=0, help="frames between a TPIU's syncs")
    add_fields(group, Layout)
    return parser.parse_args()


def generate(options):
    folder, program = options.folder, options.program
    features, layout = from_fields(Features, options), from_fields(Layout, options)
    folder.mkdir(parents=True, exist_ok=True)
    if program.suffix == ".c":
        flags = [f"-DROUNDS={options.rounds}", *options.flag]
        program = execution.build(program, folder / program.stem, options.set, flags)
    run = execution.run(program)
    run = run if options.bias is None else run.moved(options.bias)
    recording = Recording(
        [run] * options.processes,
        [features] * options.cpus,
        kernel=execution.kernel(folder) if options.kernel else None,
        time_slice=options.time_slice,
        migrate=options.migrate,
        system_wide=options.system_wide,
        trace_ids=range(options.trace_id, 0x70, 2),
        filters=[run.addresses_of(name) for name in options.filter],
    )
    if options.perf:
        repeats = write_perf_data(recording, folder / "perf.data", layout, options.size)
    else:
        how = {"raw": layout.raw, "frame_syncs": options.frame_syncs, "size": options.size}
        repeats = write_snapshot(recording, folder, **how)
    ranges = recording.ranges()
    if repeats == 1:
        for name, lines in ("events", recording.events()), ("ranges", ranges):
            (folder / f"expected.{name}").write_text("".join(line + "\n" for line in lines))
    instructions = sum(int(line.split()[3]) for line in ranges)
    print(f"runs {repeats}\nranges {len(ranges) * repeats}\ninstructions {instructions * repeats}")


if __name__ == "__main__":
    if missing := execution.missing_tools():
        sys.exit(f"encoder: needs {', '.join(missing)}")
    try:
        generate(parse())
    except ValueError as error:
        sys.exit(f"encoder: {error}")
