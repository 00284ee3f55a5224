# SPDX-License-Identifier: MIT
"""The commands and the programs in a Markdown page, and whether output is as the page shows it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
NUMBER = r"(?<![\w.-])\d[\d,]*(?:\.\d+)?(?<!,)"


@dataclass
class Command:
    line: int
    text: str
    shown: list[str] | None = None  # in a `console` block, the lines that follow it


class Page:
    def __init__(self, name):
        self.name = name
        self.text = (SOURCE / name).read_text()
        self.commands: list[Command] = []
        self.c_blocks: list[str] = []
        for block in re.finditer(r"^```(\w*)\n(.*?)^```$", self.text, re.M | re.S):
            language, body = block.groups()
            if language == "c":
                self.c_blocks.append(body)
            elif language in ("sh", "console"):
                first = self.text.count("\n", 0, block.start()) + 2
                self.add_commands(body, first, language == "console")

    def add_commands(self, body, first, has_prompts):
        for piece in re.finditer(r"^(?:.*\\\n)*.+", body, re.M):
            line = first + body.count("\n", 0, piece.start())
            text = re.sub(r"\s+# .*", "", piece[0])
            if not has_prompts:
                self.commands.append(Command(line, text))
            elif text.startswith("$ "):
                self.commands.append(Command(line, text[2:], []))
            else:
                self.commands[-1].shown.append(piece[0])

    def files(self):
        """A block of C that begins with a file's name, in a comment, is that file."""
        named = (re.match(r"/\* (\w+\.c) \*/\n", block) for block in self.c_blocks)
        return {match[1]: match.string for match in named if match}

    def table(self, heading):
        """The cells of the first table under a heading."""
        rows = re.search(rf"^#+ {heading}\n.*?^\|---[^\n]*\n((?:\|[^\n]*\n)+)", self.text, re.M | re.S)
        return [row.strip("| ").split(" | ") for row in rows[1].splitlines()]


def is_as_shown(output, shown):
    """Numbers and spacing may differ, and `...` stands for any lines, or the rest of one."""

    def shape(line):
        return re.sub(NUMBER, "0", " ".join(line.split()))

    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else re.escape(line).replace(r"\ \.\.\.", ".*") + "\n"
        for line in map(shape, shown)
    )
    lines = filter(None, map(shape, output.splitlines()))
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in lines)))
