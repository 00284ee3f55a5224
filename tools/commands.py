# SPDX-License-Identifier: MIT
"""Runs the commands that the stages and the lab are made of."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from typing import Sequence

TOOLS = Path(__file__).resolve().parent
ROOT = TOOLS.parent


class Failure(Exception):
    """A step failed that the rest of a stage depends on."""


def capture(
    command: Sequence[str | Path], stderr: int = subprocess.STDOUT
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=ROOT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=stderr,
        encoding="utf-8",
        errors="replace",
    )


def output_of(command: Sequence[str | Path]) -> str:
    """The standard output of a command that has to succeed."""
    result = capture(command, stderr=subprocess.PIPE)
    if result.returncode != 0:
        raise Failure(f"{' '.join(map(str, command))}\n{result.stdout}{result.stderr}")
    return result.stdout


def build(flavour: str, *targets: str) -> Path:
    return Path(output_of([TOOLS / "build", flavour, *targets]).strip())


def build_folder(suffix: str) -> Path:
    """A folder for other output, beside the builds."""
    return Path(f"{os.environ.get('UPMU_BUILD') or ROOT / 'build'}-{suffix}")
