# SPDX-License-Identifier: MIT
"""Writes a first corpus for each of the decoder's fuzzers, from generated trace: seeds.py FOLDER"""

import struct
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path[0] = str(Path(__file__).resolve().parent.parent)

import generated
from encoder.features import Features
from encoder.frames import BARRIER, format_frames
from encoder.perf_data import Layout, write_perf_data
from encoder.recording import Recording
from encoder.snapshot import write_snapshot

REGISTERS = "TRCCONFIGR TRCTRACEIDR TRCIDR0 TRCIDR1 TRCIDR2 TRCIDR8 TRCDEVARCH".split()
SNAPSHOT = "snapshot.ini trace.ini cpu0.ini etm0.ini etm1.ini buffer0.bin".split()
LAYOUTS = [
    {},
    {"metadata": 2, "raw": True, "build_ids": "mmap"},
    {"per_thread": True, "piped": True, "barriers": True},
    {"zstd": True, "build_ids": "none"},
]


def seeds(instruction_set, switches, layout, scratch):
    run = generated.run_of("tour", instruction_set, "-DROUNDS=1")
    program = run.images[0].elf.path
    features = [Features(**switches)] * 2
    recording = Recording([run], features, time_slice=600, migrate=True, kernel=generated.kernel())
    code, stream = program.read_bytes(), recording.stream(0)

    registers = features[0].registers(0x10)
    head = struct.pack("<B7I", 0, *(registers.get(name, 0) for name in REGISTERS))
    yield "packets", head + code[:4096] + stream
    yield "frames", b"\2" + BARRIER + format_frames({0x10: stream[:300], 0x12: stream[300:600]})
    yield "frames", b"\7" + format_frames({0x10: stream[:300]}, sync_period=3)

    write_snapshot(recording, scratch, raw=layout.get("raw", False))
    texts = [(scratch / name).read_bytes() for name in SNAPSHOT]
    snapshot = b"\n%%%%\n".join(texts).replace(program.name.encode(), b"code.bin")
    for name in b"cpu0.ini", b"cpu1.ini":
        snapshot = snapshot.replace(name, b"cpu.ini")
    for name in b"buffer0.bin", b"buffer1.bin":
        snapshot = snapshot.replace(name, b"trace.bin")
    yield "snapshot", snapshot + b"\n%%%%\n" + code

    write_perf_data(recording, scratch / "perf.data", Layout(**layout, directory="/bin"))
    name = program.name.encode()
    renamed = (scratch / "perf.data").read_bytes().replace(name, b"code".ljust(len(name), b"\0"))
    yield "perf_data", renamed + code


def main(folder):
    scratch = generated.workshop() / "seed"
    kinds = [{"sync_period": 100, "context_id": True, "interrupts": 99}, generated.EVERYTHING]
    for i in range(12):
        made = seeds(generated.SETS[i % 3], kinds[i // 6], LAYOUTS[i % 4], scratch)
        for j, (target, data) in enumerate(made):
            (folder / target).mkdir(parents=True, exist_ok=True)
            (folder / target / f"{i}-{j}").write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
