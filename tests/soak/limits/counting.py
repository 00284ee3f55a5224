# SPDX-License-Identifier: MIT
"""The limits of event lists, metrics, a program's events and regions, top and sched."""

import re
import signal

from ground import Ground, obstacle

from .trial import Unfit, limit, need_root, out_of_reach

STAT = "stat", "-j", "--log-fd", 1


def labelled(count, config=2):
    return ",".join(f"software/config={config},name=e{i}/u" for i in range(count))


@limit("A list may have # bytes", "UPMU_MAX_LIST_BYTES #")
def list_bytes(bench, size):
    # No one argument can be so long. Two are joined by a comma.
    half = size // 2
    return bench.run("explain", "-e", "faults".ljust(half), "-e", "cs".rjust(size - half - 1))


@limit("bytes and # events after wildcards", "UPMU_MAX_EVENTS #")
def list_events(bench, size):
    return bench.run(*STAT, "-e", ",".join(["faults"] * size), "true")


@limit("a group # events", "UPMU_MAX_GROUP_EVENTS #")
def group_events(bench, size):
    return bench.run(*STAT, "--strict", "-e", f"{{{labelled(size)}}}", "true")


@limit("An event may have # terms")
def terms(bench, size):
    return bench.run("explain", f"software/{','.join(['config=2'] * size)}/")


@limit("a name or value # bytes")
def word_bytes(bench, size):
    return bench.run("explain", f"software/config=2,name={'x' * size}/")


@limit("A machine may have # CPUs")
def cpus(bench, size):
    folder = bench.folder / "sys/devices/system/cpu"
    folder.mkdir(parents=True, exist_ok=True)
    for name in "online", "possible":
        (folder / name).write_text(f"0-{size - 1}\n")
    return bench.run("explain", "--root", bench.folder, "-C", size - 1, "faults")


def in_cgroups(bench, names, events="faults"):
    need_root()
    return bench.run(*STAT, "-a", "--for-each-cgroup", names, "-e", events, "true")


def with_pattern(bench, pattern):
    said = in_cgroups(bench, pattern)
    return None if "no cgroup" in said else said


PATTERN = "A pattern may have # bytes"


@limit(PATTERN)
def pattern_depth(bench, size):
    depth = size // 2 - 2
    return with_pattern(bench, "(" * depth + "~" * (size - 2 * depth) + ")" * depth)


@limit(PATTERN)
def pattern_repeats(bench, size):
    return with_pattern(bench, f"(~{{14}}){{{size // 16}}}" + "~" * (size % 16))


@limit("Events times cgroups may reach #", has_edge=False)
def events_times_cgroups(bench, size):
    if reason := obstacle():
        raise Unfit(reason)
    with Ground() as ground:
        for i in range(size // 4096 + 1):
            ground.make_cgroup(str(i))
        return in_cgroups(bench, f".*{ground.cgroup.name}/", ",".join(["faults"] * 4096))


def metric(bench, definition, *flags):
    return bench.run(*STAT, *flags, "--metric", definition, "true")


@limit("A metric # bytes", "UPMU_MAX_METRIC_BYTES #")
def metric_bytes(bench, size):
    return metric(bench, ("m=faults" + "+1" * (size // 2 - 4)).ljust(size))


@limit("A metric ? bytes, # events", "UPMU_MAX_METRIC_INPUTS #")
def metric_events(bench, size):
    return metric(bench, "m=" + "+".join(f"e{i}" for i in range(size)), "-e", labelled(size))


@limit("# levels of parentheses", "UPMU_MAX_METRIC_DEPTH #")
def metric_depth(bench, size):
    return metric(bench, f"m={'(' * size}faults{')' * size}")


@limit("Events in a process #", "UPMU_APP_MAX_EVENTS #")
def program_events(bench, size):
    return bench.finish(bench.start(bench.excess, "events", size))


@limit("An event's name # ASCII", "UPMU_APP_MAX_NAME #")
def program_event_name(bench, size):
    return bench.finish(bench.start(bench.excess, "name", size))


@limit("Its description # bytes", "UPMU_APP_MAX_DESCRIPTION #")
def program_event_description(bench, size):
    listing = bench.must_run("list", "-p", bench.start_ready(bench.excess, "description", size).pid)
    return None if listing.count("x") == size else f"cut at {listing.count('x')}"


@limit(
    "Keys, over all of a process's events #",
    "Keys past the limit of #",
    "UPMU_APP_MAX_KEYS #",
    sign="app:requests.other",
    mib=1024,
    cpu_seconds=20,
)
def keys(bench, size):
    flags = "stat", "-x,", "--log-fd", 1, "-e", "app:requests.*"
    rows = bench.must_run(*flags, bench.marked, f"keys={size}").splitlines()
    assert len(rows) == size, len(rows)
    return rows[-1] if ".other" in rows[-1] else None


def regions(bench, *command, events="faults"):
    flags = "stat", "-x,", "-o", "rows", "--regions", "-e", events
    refusal = bench.run(*flags, *command)
    problem = re.search("region:(too-deep|bad-name|no-room).*", bench.said)
    return refusal or (problem and problem[0])


@limit("Regions in a process #", "UPMU_MAX_REGIONS #")
def region_names(bench, size):
    return regions(bench, bench.marked, *(f"{way}r{i}" for i in range(size) for way in "+-"))


@limit("with names of up to # bytes", "UPMU_MAX_REGION_NAME_BYTES #")
def region_name_bytes(bench, size):
    return regions(bench, bench.marked, "+" + "x" * size, "-" + "x" * size)


@limit("Regions open at once on a thread #", "UPMU_MAX_REGION_DEPTH #")
def region_depth(bench, size):
    return regions(bench, bench.marked, *["+r"] * size, *["-r"] * size)


@limit("living or ended #", "UPMU_MAX_REGION_ROWS #")
def region_rows(bench, size):
    return regions(bench, bench.excess, "rows", size)


@limit("Events in regions #", "UPMU_MAX_REGION_EVENTS #")
def region_events(bench, size):
    return regions(bench, bench.marked, "+r", "-r", events=labelled(size))


def top(bench, *flags):
    need_root()
    return bench.run("top", "-j", "-n", 1, "-I", 10, *flags)


@limit("There may be # events, on", "UPMU_TASKS_MAX_EVENTS #")
def top_events(bench, size):
    return top(bench, "-e", labelled(size))


@limit("events, on # counters", "UPMU_TASKS_MAX_COUNTERS #")
def top_counters(bench, size):
    events = (f"software/config=2,config1={i},name=e{i}/" for i in range(size))
    return top(bench, "-e", ",".join(events))


@limit("_TEXT_ may have # bytes")
def top_filter(bench, size):
    need_root()
    return bench.run("top", "-n", 1, "-I", 10, "--filter", "x" * size)


@limit("more than # threads in one interval", has_edge=False, cpu_seconds=60)
def top_threads(bench, size):
    need_root()
    flags = "top", "-j", "-e", "faults", "-I", 10**6
    process = bench.start(bench.upmu, *flags)
    bench.finish(bench.start(bench.excess, "threads", size + size // 10))
    process.send_signal(signal.SIGINT)
    assert bench.finish(process) is None, bench.said
    return " ".join(row["note"] for row in bench.json_lines() if row["kind"] == "unattributed")


@limit("May be repeated, for up to #")
def victims(bench, size):
    pids = (bench.start_ready(bench.marked, "wait").pid for _ in range(size))
    flags = "--victim", ",".join(map(str, pids)), "--progress", "app:requests"
    return bench.run("sched", "protect", *flags, "sleep", 0.1)


out_of_reach("spread_cpus", "`spread` handles # CPUs", why="needs a machine with so many")
CROWD = "needs more busy tasks than this trial may start"
out_of_reach("heavy_threads", "CPUs and # heavy threads", why=CROWD)
out_of_reach("busy_threads", "among # busy ones", why=CROWD)
out_of_reach("journal", "A journal holds #", why=CROWD)
out_of_reach("suspects", "the # busiest jobs", why=CROWD)
