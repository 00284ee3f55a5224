# SPDX-License-Identifier: MIT
"""The limits of upmu report."""

import contextlib
import itertools
import json

from report_support import figures_in, sched_line, stat_line, top_line

from .trial import limit

ROW = stat_line(1, 5)


def report(bench, text, *flags):
    return bench.run("report", *flags, "-", given=text.encode())


def figures(bench, lines):
    refusal = report(bench, "".join(lines))
    assert refusal is None, refusal
    return figures_in(bench.out)


def shown(count, size, left_out):
    assert count + left_out == size, f"{count} and {left_out} left out, of {size}"
    return f"only {count}" if left_out else None


def feed(bench, lines):
    process = bench.start(bench.upmu, "report", "-")
    with contextlib.suppress(BrokenPipeError):
        while some := "".join(itertools.islice(lines, 1000)):
            process.stdin.write(some.encode())
    return bench.finish(process)


@limit("A report takes # files")
def files(bench, size):
    (bench.folder / "a").write_text(ROW)
    return bench.run("report", *["a"] * size)


@limit("files, # values", has_edge=False, mib=4608, cpu_seconds=300)
def values(bench, size):
    # A line gives two: its CPU's, and the sum.
    row = '{{"interval":{},"cpu":"0","counter-value":1,"event":"a"}}\n'
    return feed(bench, map(row.format, range(1, size // 2 + 2)))


@limit("values and # names", has_edge=False, mib=2048, cpu_seconds=30)
def names(bench, size):
    return feed(bench, (f'{{"counter-value":1,"event":"{i}"}}\n' for i in range(size)))


@limit("A line may have #")
def line_bytes(bench, size):
    return report(bench, ROW + "x" * size + "\n")


@limit("and a record #")
def record_bytes(bench, size):
    return report(bench, ROW[:-2].ljust(size - 1) + "}\n")


@limit("# levels of nesting")
def record_depth(bench, size):
    return report(bench, f'{ROW[:-2]}, "a" : {"[" * (size - 1)}{"]" * (size - 1)}}}\n')


@limit("A value may reach #", has_edge=False)
def value(bench, size):
    assert report(bench, stat_line(1, float(size))) is None, bench.said
    return report(bench, stat_line(1, size * 1.001))


@limit("a time # seconds")
def time(bench, size):
    return report(bench, stat_line(size, 1))


@limit("Names and notes are cut at # bytes")
def name_bytes(bench, size):
    (measure,) = figures(bench, stat_line(1, 5, event="x" * size, note="x" * size))["measures"]
    (kept,) = {text.count("x") for text in (measure["event"], *measure["notes"])}
    return shown(kept, size, size - kept)


def events(count, **extra):
    return (stat_line(1, 5, event=f"e{i}", **extra) for i in range(count))


def tasks(count):
    return (top_line(1, pid + 1, "a", 5) for pid in range(count))


@limit("A page shows # events")
def page_events(bench, size):
    page = figures(bench, events(size))
    return shown(len(page["measures"]), size, page["measuresLeftOut"])


@limit("events, # charts")
def page_charts(bench, size):
    page = figures(bench, events(size))
    return shown(len(page["charts"]), size, page["plotsLeftOut"])


@limit("charts of # lines")
def chart_lines(bench, size):
    count = len(figures(bench, tasks(size - 1))["charts"][0]["lines"])  # one is the whole
    return shown(count, size, size - count)


@limit("# heat maps")
def heat_maps(bench, size):
    page = figures(bench, events(size, cpu="0"))
    return shown(len(page["heatMaps"]), size, page["plotsLeftOut"])


@limit("heat maps of # rows")
def heat_map_rows(bench, size):
    (heat,) = figures(bench, (stat_line(1, 5, cpu=str(cpu)) for cpu in range(size)))["heatMaps"]
    return shown(len(heat["lines"]), size, heat["rowCount"] - len(heat["lines"]))


@limit("rows, # consumers")
def page_consumers(bench, size):
    (measure,) = figures(bench, tasks(size))["measures"]
    count = len(measure["consumers"])
    return shown(count, size, measure["consumerCount"] - count)


@limit("the pauses of # targets")
def page_targets(bench, size):
    page = figures(bench, (sched_line(1, "pause", pid=pid + 1) for pid in range(size)))
    return shown(len(page["lanes"]), size, page["plotsLeftOut"])


@limit("# kinds of decision")
def page_decisions(bench, size):
    page = figures(bench, (sched_line(1, f"action{i}") for i in range(size)))
    return shown(len(page["lanes"]), size, page["plotsLeftOut"])


@limit("and # comparisons")
def comparisons(bench, size):
    (bench.folder / "a").write_text("".join(stat_line(None, 5, f"e{i}") for i in range(size)))
    page = figures_in(bench.must_run("report", "--compare", "a", "a"))
    return shown(len(page["comparison"]), size, page["comparisonsLeftOut"])


@limit("A trace has # consumers")
def trace_consumers(bench, size):
    assert report(bench, "".join(tasks(size)), "--format", "perfetto") is None, bench.said
    trace = json.loads(bench.out)["traceEvents"]
    titles = (event.get("args", {}).get("name", "") for event in trace)
    return next((title for title in titles if "the top" in title), None)
