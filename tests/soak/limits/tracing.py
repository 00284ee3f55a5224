# SPDX-License-Identifier: MIT
"""The limits of recordings and snapshots."""

import shutil
import struct

from .flags import EXAMPLE
from .trial import limit, out_of_reach

EACH = "A snapshot may have # each"
PERF_RECORD_FORK = 7


def decode(bench, **changes):
    """The example, with each named INI file passed through a function, or else written."""
    folder = shutil.copytree(EXAMPLE, bench.folder / "snapshot", dirs_exist_ok=True)
    for name, change in changes.items():
        path = folder / f"{name}.ini"
        path.write_text(change(path.read_text()) if callable(change) else change)
    return bench.run("trace", "decode", "-f", "summary", folder)


def with_devices(count):
    lines = "".join(f"extra{i}=extra.ini\n" for i in range(count))
    return lambda text: text.replace("[device_list]\n", "[device_list]\n" + lines)


@limit("An INI file may have #")
def ini_bytes(bench, size):
    return decode(bench, trace=lambda text: text.ljust(size, ";"))


@limit("a snapshot's together # lines")
def ini_lines(bench, size):
    own = sum(len(list(filter(None, ini.read_text().split("\n")))) for ini in EXAMPLE.glob("*.ini"))
    copies = 8
    each, rest = divmod(size - own - copies, copies)
    return decode(
        bench,
        snapshot=with_devices(copies),
        extra="[device]\nname=a\n" + "a=\n" * (each - 2),
        trace=lambda text: text + "[a]\n" * rest,
    )


@limit(EACH)
def devices(bench, size):
    return decode(bench, snapshot=with_devices(size - 2), extra="[device]\nname=a\n")


@limit(EACH)
def dumps(bench, size):
    more = "".join(f"[dump{i}]\nfile=tour\naddress={i * 16}\nlength=4\n" for i in range(1, size))
    return decode(bench, cpu0=lambda text: text + more)


@limit(EACH)
def buffers(bench, size):
    names = "".join(f",b{i}" for i in range(1, size))
    more = "".join(f"[b{i}]\nfile=buffer0.bin\n" for i in range(1, size))
    return decode(bench, trace=lambda text: text.replace("s=buffer0", "s=buffer0" + names) + more)


@limit(EACH)
def tracers(bench, size):
    return decode(bench, trace=lambda text: text.replace("etm0=buffer0\n", "etm0=buffer0\n" * size))


@limit("perf.data may have # records", has_edge=False, mib=3072, cpu_seconds=90)
def perf_records(bench, size):
    fork = struct.pack("<IHH4IQ", PERF_RECORD_FORK, 0, 32, 2, 1, 2, 1, 0)
    (bench.folder / "perf.data").write_bytes(b"PERFILE2" + struct.pack("<Q", 16) + fork * size)
    return bench.run("trace", "decode", "perf.data")


@limit("UPMU_TRACE_MAX_THREADS #")
def threads(bench, size):
    return bench.run("trace", "decode", "--threads", size, EXAMPLE)


@limit("in K, M or G, up to #")
def buffer_bytes(bench, size):
    said = bench.run("trace", "record", "--buffer-size", f"{-(-size // 1024)}K", "true")
    return None if said and "CoreSight" in said else said


out_of_reach("filters", "The kernel takes # filters", why="needs a tracer")
out_of_reach("frames", "all past # frames", why="needs QEMU: tests/trace/test_report.py has it")
