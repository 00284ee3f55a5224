# SPDX-License-Identifier: MIT
"""Compares today's output with a sample: nothing may be gone, and anything may be new."""

import json
import os
from pathlib import Path

SAMPLES = Path(__file__).with_name("samples")
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "text", list: "list"}


def objects(text):
    return [json.loads(line) for line in text.splitlines()]


def sample_lines(name):
    return objects((SAMPLES / name).read_text())


def lost_names(sample, today):
    """The lines of a list that `today` lacks. With $UPMU_KEEP_NEW, the list gains what is new."""
    path, today = SAMPLES / sample, set(today)
    promised = set(path.read_text().splitlines())
    if os.environ.get("UPMU_KEEP_NEW"):
        path.write_text("".join(f"{name}\n" for name in sorted(promised | today)))
    return promised - today


def fields(line, prefix=""):
    """Each field's name and type. Any may be null."""
    for name, value in line.items():
        yield prefix + name, JSON_TYPES.get(type(value))
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict):
                yield from fields(inner, f"{prefix}{name}.")


def shapes(lines, telling):
    """The fields of each kind of line. Kinds differ in their values of the fields `telling`."""
    found = {}
    for line in lines:
        shape = found.setdefault(tuple(line.get(name) for name in telling), {})
        for name, json_type in fields(line):
            shape[name] = json_type or shape.get(name)
    return found


def losses(sample, today, telling=()):
    lost = []
    present = shapes(today, telling)
    for kind, shape in shapes(sample, telling).items():
        if kind not in present:
            lost.append(f"no line has {dict(zip(telling, kind))}")
            continue
        for name, old in shape.items():
            new = present[kind].get(name, "gone")
            if new == "gone" or (old and new and new != old):
                lost.append(f"{name} is {new} in {kind}")
    return lost
