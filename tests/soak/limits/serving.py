# SPDX-License-Identifier: MIT
"""The limits of upmu serve, on loopback."""

import contextlib
import os
import select
import socket

from exporting import Exporter
from report_support import sched_line

from .trial import limit

REQUEST = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"


def serve(bench, *flags):
    user = "--user", os.geteuid()  # to reach the folder
    return Exporter(bench.start(bench.upmu, "serve", "--listen", 0, *user, *flags))


def serve_time(bench, *flags):
    return serve(bench, "-e", "duration_time", "--timeout", 600, *flags)


def connect(bench, exporter, source="127.0.0.1"):
    return bench.enter_context(socket.create_connection(exporter.place, 60, (source, 0)))


def answer(client, request=REQUEST, patience=60):
    with contextlib.suppress(ConnectionError):
        client.sendall(request)
        if not select.select([client], [], [], patience)[0]:
            return "waits"
        if status := client.recv(12).decode():
            return None if status == "HTTP/1.1 200" else status
    return "closed"


@limit("Request line and headers #", sign="431", has_edge=False)
def request_bytes(bench, size):
    """libmicrohttpd keeps its own notes in the same room."""
    exporter = serve_time(bench)

    def ask(length):
        request = (REQUEST[:-2] + b"X: ").ljust(length - 4, b"x") + b"\r\n\r\n"
        return answer(connect(bench, exporter), request)

    assert ask(size - 1024) is None
    return ask(size)


@limit("Connections from one address #", sign="closed")
def connections_from_one_address(bench, size):
    exporter = serve_time(bench)
    return [answer(connect(bench, exporter)) for _ in range(size)][-1]


@limit("Connections # wait", sign="waits")
def connections(bench, size):
    exporter = serve_time(bench)
    sources = (f"127.0.0.{2 + i % 8}" for i in range(size))
    return [answer(connect(bench, exporter, source), patience=5) for source in sources][-1]


@limit("Keys of a program's event #", sign="other")
def keys(bench, size):
    program = bench.start_ready(bench.marked, "wait", f"keys={size}", "wait", bufsize=0)
    exporter = serve(bench, "-e", "app:requests.*", "-p", program.pid)
    program.stdin.write(b"\n")
    program.stdout.readline()
    counts = exporter.fresh().by("upmu_app_requests_by_key_total", "key")
    assert sum(counts.values()) == size
    return "other" if "other" in counts else None


def note_on_programs(exporter):
    return exporter.fresh().labels("upmu_program_processes")["note"] or None


@limit("Programs' events #")
def events(bench, size):
    program = bench.start_ready(bench.excess, "held", size)
    return note_on_programs(serve_time(bench, "-p", program.pid))


@limit("Processes # left out", cpu_seconds=20)
def processes(bench, size):
    name = f"soak-{os.getpid() % 10000}-{size}"
    (bench.folder / name).symlink_to(bench.excess)
    ends = [open(end, mode, 0) for end, mode in zip(os.pipe() + os.pipe(), ["rb", "wb"] * 2)]
    stdin, _, lines, stdout = map(bench.enter_context, ends)
    for _ in range(size):
        bench.start(f"./{name}", "held", 1, stdin=stdin, stdout=stdout, stderr=stdout)
        assert lines.readline() == b"ready\n"
    return note_on_programs(serve_time(bench, "--process", name))


def follow(bench, victims):
    log = bench.folder / "sched.log"
    log.write_text("".join(sched_line(1, "blame", victim=str(victim)) for victim in victims))
    exporter = serve_time(bench, "--sched-log", log)
    damaged = exporter.fresh().value("upmu_sched_damaged_lines_total")
    exporter.process.terminate()
    assert bench.finish(exporter.process) is None
    return exporter.said + bench.said if damaged else None


@limit("Series of each kind from a log #")
def series_from_a_log(bench, size):
    return follow(bench, range(size))


@limit("A series' labels from a log #", has_edge=False)
def label_bytes(bench, size):
    assert follow(bench, ["x" * (size - 256)]) is None
    return follow(bench, ["x" * size])
