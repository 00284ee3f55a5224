# SPDX-License-Identifier: MIT
"""One parser for the table, CSV and JSON of both perf stat and upmu stat.

It is never told which tool wrote the text, and refuses any line that it does not know.
"""

from __future__ import annotations

import csv
import io
import json
import re
from dataclasses import dataclass, field, replace

NOT_SUPPORTED = "<not supported>"
NOT_COUNTED = "<not counted>"
PLACE_KEYS = ["cpu", "core", "die", "socket", "node", "thread"]


@dataclass(frozen=True)
class Layout:
    """The optional columns, which a reader knows from the flags that it gave."""

    interval: bool = False
    region: bool = False
    place: bool = False
    cpu_count: bool = False
    cgroup: bool = False
    spread: bool = False

    @classmethod
    def of(cls, flags):
        flags = flags[: flags.index("--")] if "--" in flags else flags
        grouped = bool({"--per-core", "--per-die", "--per-socket", "--per-node"} & set(flags))
        return cls(
            interval="-I" in flags,
            region="--regions" in flags,
            place=grouped or "-A" in flags or "--per-thread" in flags,
            cpu_count=grouped,
            cgroup="-G" in flags or "--for-each-cgroup" in flags,
            spread="-r" in flags and int(flags[flags.index("-r") + 1]) > 1,
        )


@dataclass
class Row:
    event: str
    value: float | str
    unit: str
    interval: float | None = None
    region: str | None = None
    place: str | None = None
    cpu_count: int | None = None
    cgroup: str | None = None
    spread: float | None = None
    running_ns: int | None = None
    percent: float = 100.0
    metric: float | None = None
    metric_unit: str = ""
    keys: dict = field(default_factory=dict)
    comment: str = ""


@dataclass
class Output:
    rows: list[Row] = field(default_factory=list)
    heading: str | None = None
    times: dict[str, float] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)

    def rows_of(self, event, region=None):
        """With or without the mark for user space."""
        names = event, f"{event}:u"
        return [row for row in self.rows if row.event in names and row.region == region]

    def row(self, event, region=None):
        (row,) = self.rows_of(event, region)
        return row

    def value(self, event, region=None):
        return self.row(event, region).value


def count(text):
    return text if text in (NOT_SUPPORTED, NOT_COUNTED) else float(text.replace(",", ""))


def optional(convert, text):
    return convert(text) if text else None


def table_row_pattern(layout):
    return re.compile(
        (r" *(?P<interval>\d+\.\d{9}) " if layout.interval else "")
        + (r" *(?P<place>\S.*?) +" if layout.place else "")
        + (r"(?P<cpu_count>\d+) +" if layout.cpu_count else "")
        + r" *(?P<value><not supported>|<not counted>|-?[\d,]+(\.\d+)?)"
        + r" (?P<unit>\S*) +(?P<event>\S+)"
        + (r"( +(?P<cgroup>[^\s#(]\S*))?" if layout.cgroup else "")
        + (r"( +(?P<region>[^\s#(]\S*))?" if layout.region and layout.interval else "")
        + r"( +# +(?P<metric>\d+\.\d+)( ?%)? +(?P<metric_unit>[^(#]*?))?"
        + r"( +\( \+- *(?P<spread>\d+\.\d\d)% \))?"
        + r"( +\((?P<percent>\d+\.\d\d)%\))?"
        + r"( +# (?P<comment>\D.*))? *"
    )


def parse_table(text, layout):
    output = Output()
    pattern = table_row_pattern(layout)
    placeless = table_row_pattern(replace(layout, place=False, cpu_count=False))
    region = thread = None
    for line in text.split("\n"):
        if not line:
            continue
        if line.startswith("#"):
            output.comments.append(line)
        elif match := re.fullmatch(r" Performance counter stats for (.*):", line):
            output.heading = match[1]
        elif match := re.fullmatch(r" Region '(.*)', on (?:\d+ threads?|thread (.*)):", line):
            region, thread = match.groups()
        elif match := re.fullmatch(r" +(\d+\.\d{9}) seconds (time elapsed|user|sys)", line):
            output.times[match[2]] = float(match[1])
        elif match := re.fullmatch(
            r" +([\d.]+) \+- ([\d.]+) seconds time elapsed  \( \+- *[\d.]+% \)", line
        ):
            output.times.update({"time elapsed": float(match[1]), "error": float(match[2])})
        elif match := (layout.region and placeless.fullmatch(line)) or pattern.fullmatch(line):
            found = match.groupdict()
            output.rows.append(
                Row(
                    event=found["event"],
                    value=count(found["value"]),
                    unit=found["unit"],
                    interval=optional(float, found.get("interval")),
                    region=found.get("region", region),
                    place=found.get("place", thread),
                    cpu_count=optional(int, found.get("cpu_count")),
                    cgroup=(found["cgroup"] or "") if layout.cgroup else None,
                    spread=optional(float, found["spread"]),
                    percent=float(found["percent"] or 100),
                    metric=optional(float, found["metric"]),
                    metric_unit=found["metric_unit"] or "",
                    comment=found["comment"] or "",
                )
            )
        elif not re.fullmatch(r" +# +[\d.]+ +stalled cycles per insn.*", line):
            raise ValueError(f"not a line of the table: {line!r}")
    return output


def without_start_time(text):
    return re.sub(r"\A# started on .*\n\n", "", text)


def parse_csv(text, layout, separator=","):
    output = Output()
    names = ["interval"] * layout.interval + ["region"] * layout.region + ["place"] * layout.place
    names += ["cpu_count"] * layout.cpu_count + ["value", "unit", "event"]
    names += ["cgroup"] * layout.cgroup + ["spread"] * layout.spread
    names += ["running_ns", "percent", "metric", "metric_unit"]
    lines = io.StringIO(without_start_time(text), newline="")
    for fields in csv.reader(lines, delimiter=separator, strict=True):
        if fields[-1] == "stalled cycles per insn":
            continue
        if len(fields) != len(names):
            raise ValueError(f"{fields} does not have the columns {names}")
        found = dict(zip(names, fields))
        output.rows.append(
            Row(
                event=found["event"],
                value=count(found["value"]),
                unit=found["unit"],
                interval=optional(float, found.get("interval")),
                region=found.get("region") or None,
                place=found.get("place"),
                cpu_count=optional(int, found.get("cpu_count")),
                cgroup=found.get("cgroup"),
                spread=optional(float, found.get("spread", "").removesuffix("%")),
                running_ns=int(found["running_ns"]),
                percent=float(found["percent"]),
                metric=optional(float, found["metric"]),
                metric_unit=found["metric_unit"],
            )
        )
    return output


def refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


def json_lines(text):
    return [json.loads(line, parse_constant=refuse_constant) for line in text.splitlines()]


def parse_json(text):
    output = Output()
    for keys in json_lines(without_start_time(text)):
        if keys["metric-unit"] == "stalled cycles per insn":
            continue
        place = next((keys[key] for key in PLACE_KEYS if key in keys), None)
        metric_unit = keys["metric-unit"].replace("(null)", "")
        output.rows.append(
            Row(
                event=keys["event"],
                value=count(keys["counter-value"]),
                unit=keys["unit"],
                interval=keys.get("interval"),
                region=keys.get("region") or None,
                place=f"CPU{place}" if "cpu" in keys else place,
                cpu_count=keys.get("aggregate-number"),
                cgroup=keys.get("cgroup"),
                spread=keys.get("variance"),
                running_ns=keys["event-runtime"],
                percent=keys["pcnt-running"],
                metric=keys["metric-value"] if metric_unit else None,
                metric_unit=metric_unit,
                keys=keys,
            )
        )
    return output


def parse(text, flags):
    """Parses what `stat FLAGS` wrote."""
    flags = [str(flag) for flag in flags]
    own = flags[: flags.index("--")] if "--" in flags else flags
    if "-j" in own:
        return parse_json(text)
    if "-x" in own:
        return parse_csv(text, Layout.of(flags), own[own.index("-x") + 1].replace("\\t", "\t"))
    return parse_table(text, Layout.of(flags))
