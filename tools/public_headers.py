# SPDX-License-Identifier: MIT
"""What the public headers declare, as the compiler sees them."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from commands import ROOT, output_of

# Start and stop, or begin and end, are best described together.
MOST_SHARING_A_CONTRACT = 2


@dataclass(frozen=True)
class Function:
    name: str
    header: Path
    line: int


def is_public(name: str) -> bool:
    return name.lower().startswith("upmu_") and not name.endswith("_")


class Headers:
    def __init__(self, include: Path) -> None:
        self.include = include
        names = sorted(header.name for header in (include / "upmu").glob("*.h"))
        self.source = "".join(f"#include <upmu/{name}>\n" for name in names)
        with tempfile.TemporaryDirectory(prefix="upmu-headers-") as scratch:
            source, listing = Path(scratch, "all.c"), Path(scratch, "all.txt")
            source.write_text(self.source)
            gcc: list[str | Path] = ["gcc", "-I", include, source]
            output_of([*gcc, "-fsyntax-only", "-aux-info", listing])
            self._prototypes = listing.read_text()
            self._text = output_of([*gcc, "-E", "-P"])
            self._definitions = output_of([*gcc, "-E", "-dM"])

    def functions(self) -> list[Function]:
        """Each at its first declaration."""
        found: dict[str, Function] = {}
        pattern = r"^/\* (.+):(\d+):\w+ \*/.*?(\w+) \((?!\*)"
        for header, line, name in re.findall(pattern, self._prototypes, re.M):
            if is_public(name):
                found.setdefault(name, Function(name, ROOT / header, int(line)))
        return list(found.values())

    def types(self) -> list[str]:
        tagged = re.findall(r"\b(?:struct|union|enum) upmu_\w+", self._text)
        named = re.findall(r"\btypedef [^;]*?(?<!struct )(?<!enum )\b(upmu_\w+)\)?[(;]", self._text)
        return sorted(name for name in {*tagged, *named} if is_public(name.split()[-1]))

    def constants(self) -> list[str]:
        """The macros that stand for numbers."""
        defined = re.findall(r"^#define (\w+) (?!__attribute__)\S", self._definitions, re.M)
        return sorted(filter(is_public, defined))

    def macro_arities(self) -> dict[str, int]:
        defined = re.findall(r"^#define (\w+)\((.*?)\)", self._definitions, re.M)
        return {name: len(re.findall(r"[^,]+", taken)) for name, taken in defined if is_public(name)}


def without_contract(headers: Headers) -> list[Function]:
    """The functions that have no comment directly above them, or above their partner."""
    lacking = []
    for function in headers.functions():
        lines = function.header.read_text().splitlines()[: function.line - 1]
        paragraph = "\n".join(lines).rpartition("\n\n")[2] if lines[-1] else ""
        _, comment_end, between = paragraph.rpartition("*/")
        if not comment_end or len(re.findall(r"\)\s*[;{]", between)) >= MOST_SHARING_A_CONTRACT:
            lacking.append(function)
    return lacking
