# SPDX-License-Identifier: MIT
"""The clients that come and go during the soak: programs, readers and scrapers."""

import collections
import random
import signal
import socket
import struct
import subprocess

REQUEST = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nAccept-Encoding: gzip\r\n\r\n"


class Crowd:
    def __init__(self, ground, resident, server):
        self.ground = ground
        self.resident = resident
        self.server = server
        self.random = random.Random(1)
        self.visits = collections.Counter()
        self.departures = []
        self.faults = []

    def step(self, now):
        """One client comes, and those whose time is up go."""
        arrivals = [self.add_program, self.add_reader, self.add_scraper]
        (arrive,) = self.random.choices(arrivals, [4, 2, 4])
        self.departures.append((now + self.random.uniform(0, 1.5), arrive()))
        self.dismiss(now)

    def dismiss(self, now=float("inf")):
        due = [leave for time, leave in self.departures if time <= now]
        self.departures = [(time, leave) for time, leave in self.departures if time > now]
        for leave in due:
            leave()

    def add_program(self):
        self.visits["programs"] += 1
        cgroup = self.ground.make_cgroup(f"visitor-{self.visits['programs']}")
        process = self.ground.start([self.ground.client, "brief"], cgroup)

        def leave():
            self.ground.kill(process)
            cgroup.rmdir()

        return leave

    def add_reader(self):
        self.visits["readers"] += 1
        events = self.random.choice(["app:work", "app:work.*,page-faults", "app:work.7,task-clock"])
        argv = [self.ground.upmu, "stat", "-I", 50, "-e", events, "-p", self.resident.pid]
        process = self.ground.start(argv, stderr=subprocess.DEVNULL)

        def leave():
            self.ground.kill(process)
            if process.returncode != -signal.SIGKILL:
                self.faults.append(f"a reader of {events} ended with {process.returncode}")

        return leave

    def add_scraper(self):
        """It hangs up within its request or the reply, politely or with a reset."""
        self.visits["scrapers"] += 1
        connection = socket.socket()
        connection.settimeout(60)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        if self.random.random() < 0.5:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        length = self.random.choice([len(REQUEST), self.random.randrange(len(REQUEST))])
        try:
            connection.connect(self.server)
            connection.sendall(REQUEST[:length])
        except OSError as error:
            self.faults.append(f"a scraper was turned away: {error}")
        return connection.close
