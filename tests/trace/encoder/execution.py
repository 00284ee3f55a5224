# SPDX-License-Identifier: MIT
"""Builds a program, runs it under QEMU, and cuts the log into blocks that end at waypoints."""

import collections
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from .elf import Elf
from .instructions import DIRECT, INDIRECT, PLAIN, SVC, classify

PROGRAMS = Path(__file__).resolve().parent / "programs"
TARGETS = {
    "A64": ["--target=aarch64-linux-gnu"],
    "A32": ["--target=armv8a-linux-gnueabihf", "-marm"],
    "T32": ["--target=armv8a-linux-gnueabihf", "-mthumb"],
}
SYSROOT = Path("/usr/aarch64-linux-gnu")  # the cross compiler's C library
KERNEL_ADDRESS = 0xFFFF800008000000
PAGE = 4096

# A file, and what is added to its own addresses.
Image = collections.namedtuple("Image", "elf bias")
# An address with its instruction set.
Place = collections.namedtuple("Place", "address set")
# `addresses` has each instruction's; `kind` and `links` describe the last; `to` is the next Place.
Block = collections.namedtuple("Block", "addresses end set kind links taken to")


def missing_tools():
    tools = "clang", "ld.lld", "qemu-aarch64", "qemu-arm"
    return [name for name in tools if not shutil.which(name)]


def build(source, output, instruction_set="A64", flags=()):
    """A position-independent program without a C library, unless `flags` say otherwise."""
    command = ["clang", *TARGETS[instruction_set], "-O2", "-g", "-ffreestanding", "-fPIE"]
    command += ["-fomit-frame-pointer", "-fno-stack-protector", "-nostdlib", "-fuse-ld=lld"]
    command += ["-Wl,--build-id=sha1,--entry=start", f"-I{PROGRAMS}"]
    if not {"-static", "-pie"} & set(flags):
        command += ["-static-pie"]
    subprocess.run([*command, source, *flags, "-o", output], check=True)
    return Path(output)


class Execution:
    """A process: `log` has the address of each instruction that it ran."""

    def __init__(self, images, log):
        self.images, self.log = images, log
        self.name = images[0].elf.path.name
        self._describe = functools.cache(self._describe)
        self.blocks = list(self._cut())

    def _describe(self, address):
        for elf, bias in self.images:
            if (word := elf.word(address - bias)) is not None:
                instruction_set = elf.instruction_set(address - bias)
                return instruction_set, *classify(instruction_set, word)
        raise ValueError(f"{address:#x} is in none of {self.name}'s files")

    def _cut(self):
        known, first = {}, 0
        for i, (address, following) in enumerate(zip(self.log, [*self.log[1:], None])):
            instruction_set, size, kind, links = self._describe(address)
            end = address + size
            if kind not in (DIRECT, INDIRECT, SVC) and following not in (end, None):
                raise ValueError(f"the log jumps from {address:#x}, which is no branch or call")
            if kind == PLAIN:
                continue
            key = self.log[first], following
            if key not in known:
                to = following and Place(following, self._describe(following)[0])
                unconditional = instruction_set == "A64" and (links or kind == INDIRECT)
                taken = following != end or unconditional or kind not in (DIRECT, INDIRECT)
                addresses = tuple(self.log[first : i + 1])
                known[key] = Block(addresses, end, instruction_set, kind, links, taken, to)
            yield known[key]
            first = i + 1

    def addresses_of(self, name):
        """A function of the program, as a range for a filter."""
        elf, bias = self.images[0]
        for address, size, found in elf.functions:
            if found == name:
                return range(address + bias, address + bias + size)
        raise ValueError(f"{self.name} has no function {name}")

    def moved(self, bias):
        """The same run of a position-independent program without libraries, loaded elsewhere."""
        ((elf, old),) = self.images
        return Execution([Image(elf, bias)], [address - old + bias for address in self.log])


def _libraries(remarks):
    """From the system calls: each file that was mapped to be run."""
    opened = {}
    for line in remarks:
        if found := re.search(r'openat\(\w+,"(.*?)".* = (\d+)$', line):
            opened[found[2]] = SYSROOT / found[1].lstrip("/")
        elif found := re.search(r"mmap\(.*PROT_EXEC.*,(\d+),(\w+)\) = (\w+)", line):
            elf = Elf(opened[found[1]])
            file_start = int(found[3], 0) - int(found[2], 0)
            yield Image(elf, file_start + elf.code[0].offset - elf.code[0].address)


def run(program, arguments=()):
    elf = Elf(program)
    qemu = shutil.which("qemu-aarch64" if elf.wide else "qemu-arm")
    usage = subprocess.run([qemu, "-h"], capture_output=True, text=True).stdout
    stepping = "-one-insn-per-tb" if "-one-insn-per-tb" in usage else "-singlestep"
    with tempfile.NamedTemporaryFile("r", prefix="upmu-qemu-") as file:
        command = [qemu, stepping, "-d", "exec,nochain,page", "-D", file.name]
        if elf.interpreter:
            command += ["-strace", "-L", SYSROOT]
        command += [elf.path, *arguments]
        subprocess.run(command, check=True, timeout=600, env={}, stdout=subprocess.DEVNULL)
        log, remarks = [], []
        for line in file:
            if line.startswith("Trace "):
                log.append(int(line.split("/", 2)[1], 16))
            else:
                remarks.append(line)
    if not elf.interpreter:
        return Execution([Image(elf, log[0] - (elf.entry & ~1))], log)
    text = "".join(remarks)
    start = int(re.search(r"^start_code +(\w+)", text, re.M)[1], 0)
    loader = Elf(SYSROOT / elf.interpreter.lstrip("/"))
    images = [Image(elf, start - elf.code[0].address), Image(loader, log[0] - loader.entry)]
    # QEMU ends a call's line only after the layouts that `page` writes in the middle of it.
    calls = re.sub(r"page layout changed.*?(?= = )", "", text, flags=re.S).splitlines()
    return Execution([*images, *_libraries(calls)], log)


def kernel(folder):
    """One pass through the stand-in kernel, which is built as `folder`/vmlinux."""
    flags = ["-static", f"-Wl,-Ttext={KERNEL_ADDRESS:#x},--image-base={KERNEL_ADDRESS - PAGE:#x}"]
    flags += [f"-Wl,-z,max-page-size={PAGE}"]
    elf = Elf(build(PROGRAMS / "kernel.S", os.path.join(folder, "vmlinux"), flags=flags))
    entry, handler = (list(range(f.address, f.address + f.size, 4)) for f in elf.functions)
    return Execution([Image(elf, 0)], entry[:2] + handler + entry[2:])
