# SPDX-License-Identifier: MIT
"""Writes a Recording as an Arm snapshot folder."""

import shutil
from pathlib import Path

from .frames import format_frames


def _write_ini(path, sections):
    with open(path, "w") as file:
        for name, keys in sections.items():
            lines = [f"{key}={value}\n" for key, value in keys.items()]
            file.write(f"[{name}]\n{''.join(lines)}\n")


def _dumps(recording, folder):
    """A snapshot has one address space, so different programs must be at different addresses."""
    executions = [*recording.processes.values(), *filter(None, [recording.kernel])]
    dumps = {}
    for elf, bias in dict.fromkeys(image for run in executions for image in run.images):
        if elf.path != (folder / elf.path.name).resolve():
            shutil.copyfile(elf.path, folder / elf.path.name)
        for segment in elf.code:
            dumps[f"dump{len(dumps)}"] = {
                "file": elf.path.name,
                "address": f"{segment.address + bias:#x}",
                "offset": f"{segment.offset:#x}",
                # OpenCSD reads four bytes even for the last two-byte instruction.
                "length": f"{segment.size + 3 + 2 * (not elf.wide) & ~3:#x}",
            }
    return dumps


def write_snapshot(recording, folder, *, raw=False, frame_syncs=0, size=0):
    """Repeats the run until the trace has `size` bytes, and returns how many times it is there."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    cpus = range(len(recording.tracers))
    if raw:
        buffers = {f"buffer{cpu}": recording.stream(cpu) for cpu in cpus}
    else:
        streams = {recording.tracers[cpu].trace_id: recording.stream(cpu) for cpu in cpus}
        buffers = {"buffer0": format_frames(streams, sync_period=frame_syncs)}
    repeats = max(1, -(-size // sum(map(len, buffers.values()))))
    for name, data in buffers.items():
        with open(folder / f"{name}.bin", "wb") as file:
            file.writelines([data] * repeats)

    dumps = _dumps(recording, folder)
    for cpu, tracer in enumerate(recording.tracers):
        core = {"name": f"cpu{cpu}", "class": "core", "type": "ARM-AA64"}
        _write_ini(folder / f"cpu{cpu}.ini", {"device": core, "regs": {"PC(size:64)": 0}, **dumps})
        kind = "ETE" if tracer.features.is_ete else "ETM4"
        source = {"name": f"etm{cpu}", "class": "trace_source", "type": kind}
        registers = tracer.features.registers(tracer.trace_id)
        registers |= {f"TRCIDR{number}": 0 for number in range(9, 14)}
        registers = {name: f"{value:#x}" for name, value in registers.items()}
        _write_ini(folder / f"etm{cpu}.ini", {"device": source, "regs": registers})

    devices = [f"{kind}{cpu}.ini" for kind in ("cpu", "etm") for cpu in cpus]
    top = {
        "snapshot": {"version": "1.0", "description": "generated from a QEMU log"},
        "device_list": {f"device{i}": name for i, name in enumerate(devices)},
        "trace": {"metadata": "trace.ini"},
    }
    _write_ini(folder / "snapshot.ini", top)
    form = "source_data" if raw else "coresight"
    trace = {
        "trace_buffers": {"buffers": ",".join(buffers)},
        **{name: {"name": name, "file": f"{name}.bin", "format": form} for name in buffers},
        "source_buffers": {f"etm{cpu}": f"buffer{cpu if raw else 0}" for cpu in cpus},
        "core_trace_sources": {f"cpu{cpu}": f"etm{cpu}" for cpu in cpus},
    }
    _write_ini(folder / "trace.ini", trace)
    return repeats
