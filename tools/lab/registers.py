# SPDX-License-Identifier: MIT
"""Plays the hardware behind the guest's ivshmem devices, whose memory is a file on the host.

tests/guest/support/registers is the other end, and describes the requests.
"""

from __future__ import annotations

import mmap
import time
from dataclasses import dataclass
from pathlib import Path

DEVICE_BYTES = 1 << 20
REGISTER_BYTES = 8


@dataclass
class Rise:
    """An amount that is being added to a register, evenly over some time."""

    device: int
    index: int
    amount: int
    seconds: float
    start: float
    added: int = 0


def answer(request: Path, text: str) -> None:
    request.with_suffix(".draft").write_text(f"{text}\n")
    request.with_suffix(".draft").rename(request.with_suffix(".answer"))


class Registers:
    def __init__(self, exchange: Path, devices: int) -> None:
        self.exchange = exchange
        self.files = [exchange / f"ivshmem{number}" for number in range(devices)]
        self.rises: dict[Path, Rise] = {}
        # Each register is stored whole, so the guest never reads half of a change.
        self.devices = []
        for path in self.files:
            path.write_bytes(bytes(DEVICE_BYTES))
            with path.open("r+b") as file:
                self.devices.append(memoryview(mmap.mmap(file.fileno(), 0)).cast("Q"))

    def qemu_options(self) -> list[str]:
        options = []
        for number, path in enumerate(self.files):
            memory = f"mem-path={str(path).replace(',', ',,')},size={DEVICE_BYTES},share=on"
            options += ["-object", f"memory-backend-file,id=ivshmem{number},{memory}"]
            options += ["-device", f"ivshmem-plain,memdev=ivshmem{number}"]
        return options

    def parse(self, text: str) -> Rise:
        verb, *words = text.split()
        device, offset, amount = (int(word, 0) for word in words[:3])
        index, misalignment = divmod(offset, REGISTER_BYTES)
        if verb not in ("set", "add") or misalignment or min(device, offset) < 0:
            raise ValueError("no such verb or register")
        present = self.devices[device][index]
        seconds = float(words[3]) if words[3:] else 0
        amount -= present if verb == "set" else 0
        return Rise(device, index, amount, seconds, time.monotonic())

    def serve(self) -> None:
        """Takes new requests, and moves each register to where it should be by now."""
        for request in self.exchange.glob("*.request"):
            text = request.read_text()
            request.unlink()
            try:
                self.rises[request] = self.parse(text)
            except (ValueError, IndexError) as error:
                answer(request, f"bad request: {text.strip()}: {error}")
        for request, rise in list(self.rises.items()):
            elapsed = time.monotonic() - rise.start
            is_over = elapsed >= rise.seconds
            due = rise.amount if is_over else int(rise.amount * elapsed / rise.seconds)
            registers = self.devices[rise.device]
            registers[rise.index] = (registers[rise.index] + due - rise.added) % (1 << 64)
            rise.added = due
            if is_over:
                del self.rises[request]
                answer(request, "done")
