#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Compares libupmu with the record of its ABI, through abidiff. With `renew`, rewrites the record.

The record has two parts. The declarations are those of a probe that is made from the public headers
alone, so no private type is among them, and macros are. The exports are the real library's soname
and versioned symbols.
"""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Iterator
from xml.etree import ElementTree

from commands import ROOT, Failure, build, capture, output_of
from public_headers import Headers, without_contract
from results import Case, Status, unavailable

RECORD = ROOT / "tests/compat/abi"
# Their headers say that these gain no values.
COMPLETE_ENUMS = {"upmu_quality", "upmu_scope", "upmu_region_value"}
PORTABLE = ["--no-architecture", "--no-corpus-path", "--no-comp-dir-path", "--no-elf-needed"]
STEADY = ["--no-show-locs", "--short-locs", "--type-id-style", "hash"]


def probe_source(headers: Headers) -> str:
    """A variable for each thing that a program can name, whose type says all about it."""
    lines = [f"__typeof__({f.name}) *function_{f.name};" for f in headers.functions()]
    lines += [f"{name} *{name.replace(' ', '_')}_type;" for name in headers.types()]
    for name in headers.constants():
        lines.append(f"enum constant_{name} {{ value_of_{name} = {name} }} constant_{name};")
    for name, arity in headers.macro_arities().items():
        lines.append(f"char macro_{name}_of_{arity}_arguments;")
    return headers.source + "\n".join(sorted(lines)) + "\n"


def declarations(headers: Headers) -> str:
    with tempfile.TemporaryDirectory(prefix="upmu-abi-") as scratch:
        source, probe = Path(scratch, "probe.c"), Path(scratch, "probe.so")
        source.write_text(probe_source(headers))
        options = ["-std=gnu11", "-g", "-shared", "-fPIC", "-nostdlib", f"-I{headers.include}"]
        output_of(["gcc", *options, source, "-o", probe])
        return output_of(["abidw", *PORTABLE, *STEADY, probe])


def exports(library: Path) -> str:
    with tempfile.TemporaryDirectory(prefix="upmu-abi-") as scratch:
        stripped = Path(scratch, "stripped.so")
        output_of(["objcopy", "--strip-debug", library, stripped])
        return output_of(["abidw", *PORTABLE, stripped])


def definitions(corpus: ElementTree.Element, tag: str) -> dict[str, ElementTree.Element]:
    return {entry.attrib["name"]: entry for entry in corpus.iter(tag) if len(entry)}


def undo_growth(recorded: ElementTree.Element, current: ElementTree.Element) -> None:
    """Takes out what may be added, so that any difference left is a break.

    abidiff's own rule for members added at a struct's end also hides changes to the others. And a
    member in the old padding is no growth: the size could not show that it is there.
    """
    old_structs = definitions(recorded, "class-decl")
    for name, struct in definitions(current, "class-decl").items():
        if name not in old_structs or old_structs[name][0][0].get("name") != "size":
            continue
        old_bits = int(old_structs[name].attrib["size-in-bits"])
        for member in list(struct):
            if int(member.attrib["layout-offset-in-bits"]) >= old_bits:
                struct.remove(member)
                struct.set("size-in-bits", str(old_bits))

    old_enums = definitions(recorded, "enum-decl")
    for name, enum in definitions(current, "enum-decl").items():
        if name in old_enums and name not in COMPLETE_ENUMS:
            known = {value.get("name") for value in old_enums[name]}
            for value in list(enum):
                if value.get("name") not in known:
                    enum.remove(value)


def breaks(recorded: str, current: str) -> str:
    """abidiff's report of what would break a program, or ""."""
    old, new = ElementTree.fromstring(recorded), ElementTree.fromstring(current)
    undo_growth(old, new)
    with tempfile.TemporaryDirectory(prefix="upmu-abi-") as scratch:
        paths = Path(scratch, "recorded.abi"), Path(scratch, "current.abi")
        for path, corpus in zip(paths, (old, new)):
            ElementTree.ElementTree(corpus).write(path)
        # What abidiff calls harmless, such as a renamed field, stops a program from compiling.
        options = ["--no-default-suppression", "--no-added-syms", "--harmless"]
        result = capture(["abidiff", *options, *paths])
    return result.stdout or f"abidiff exited {result.returncode}" if result.returncode else ""


def built_library() -> Path:
    folder = build("gcc", "build.ninja")
    targets = json.loads((folder / "meson-info/intro-targets.json").read_text())
    (library,) = (
        Path(target["filename"][0])
        for target in targets
        if target["name"] == "upmu" and target["type"] == "shared library"
    )
    build("gcc", str(library.relative_to(folder)))
    return library


def today(headers: Headers) -> dict[Path, str]:
    return {
        RECORD / "declarations.abi": declarations(headers),
        RECORD / "exports.abi": exports(built_library()),
    }


def verdict(name: str, faults: str) -> Case:
    return Case(name, Status.FAILED if faults else Status.PASSED, faults)


def check() -> Iterator[Case]:
    headers = Headers(ROOT / "include")
    bare = [f"{f.header}:{f.line}: {f.name} has no comment" for f in without_contract(headers)]
    yield verdict("each function has its contract", "\n".join(bare))
    if not shutil.which("abidiff"):
        yield unavailable("abidiff", "abigail-tools is not installed")
        return
    for path, current in today(headers).items():
        yield verdict(f"the recorded {path.stem} still hold", breaks(path.read_text(), current))


def renew() -> None:
    parts = today(Headers(ROOT / "include"))
    for path, current in parts.items():
        if path.exists() and (report := breaks(path.read_text(), current)):
            raise Failure(f"{report}\nThe record takes additions only: see docs/compatibility.md.")
    RECORD.mkdir(parents=True, exist_ok=True)
    for path, current in parts.items():
        path.write_text(current)


if __name__ == "__main__":
    if sys.argv[1:] != ["renew"]:
        sys.exit("usage: tools/abi.py renew (./dev test abi checks the record)")
    try:
        renew()
    except Failure as failure:
        sys.exit(str(failure))
