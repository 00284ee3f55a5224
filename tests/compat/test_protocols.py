# SPDX-License-Identifier: MIT
"""Programs and listeners of release 0.1 work with today's, either way round."""

import json
import os
import secrets
import socket
import struct
import sys

from samples import protocols
from samples.protocols import Board, Store
from support import PATIENCE, MarkedTest

OLD_PROGRAM = [sys.executable, "-S", protocols.__file__]
BY_KEY = "app:requests,app:requests.404,app:requests.*,app:idle"
FIRED = {
    "app:requests": 54321,
    "app:requests.404": 4300,
    f"app:requests.{2**64 - 1}": 50000,
    "app:idle": 0,
}
COUNT_WISH = 2 * protocols.bucket_of("requests")
KEYS_WISH = COUNT_WISH + 1


def objects(text):
    return [json.loads(line) for line in text.splitlines()]


class ProtocolTest(MarkedTest):
    def counted(self, *arguments):
        return objects(self.stat_text(["-j", *arguments]))

    def listed(self, *flags):
        rows = objects(self.run_upmu("list", "-j", *flags).stdout)
        return {row["event"]: row["description"] for row in rows}

    def values(self, rows, region=None):
        rows = [row for row in rows if row.get("region") == region]
        return {row["event"]: row["value"] for row in rows if row["quality"] == "measured"}


class OldProgram(ProtocolTest):
    def test_as_a_command(self):
        rows = self.counted("-e", BY_KEY, "--", *OLD_PROGRAM)
        self.assertLessEqual(FIRED.items(), self.values(rows).items(), rows)

    def test_while_it_runs(self):
        program = self.start([*OLD_PROGRAM, "wait"], stdin=-1, bufsize=0)
        self.await_marked(program)
        described = {"app:idle": "Never fired", "app:requests": "Requests served"}
        self.assertEqual(self.listed("-p", program.pid), described)

        stat = self.start_stat("-j", "-e", BY_KEY, "-p", program.pid)
        board = Board.of(program.pid)
        self.addCleanup(board.close)
        # Without these, an old listener that left would close the gates.
        for byte in 1, 2, Board.WISH_LOCKS + COUNT_WISH, Board.WISH_LOCKS + KEYS_WISH:
            self.assertTrue(board.is_locked(byte), byte)
        program.stdin.write(b"\n")
        rows = objects(stat.process.communicate(timeout=PATIENCE)[1])
        self.assertLessEqual(FIRED.items(), self.values(rows).items(), rows)

    def test_its_regions(self):
        rows = self.counted("--regions", "--per-thread", "-e", "app:requests", "--", *OLD_PROGRAM)
        wanted = {"region:calls": 3, "region:time": 9000, "region:self-time": 4000}
        wanted |= {"app:requests": 77, "region:unbegun": 2}
        self.assertLessEqual(wanted.items(), self.values(rows, "parse").items(), rows)
        (row,) = [row for row in rows if row.get("region") and row["event"] == "app:requests"]
        self.assertEqual((row["unit"], row["source"]), ("B", "a source"))
        self.assertRegex(row["thread"], r"^parser-\d+$")


class OldInlineCode(ProtocolTest):
    """samples/compiled.c, with today's shared library."""

    program = os.environ["UPMU_COMPILED"]

    def test_its_note_is_listed(self):
        self.assertEqual(self.listed("--exe", self.program), {"app:requests": "Requests served"})

    def test_it_counts_inline_and_through_the_library(self):
        rows = self.counted("-e", "app:requests", "--", self.program)
        self.assertEqual(self.values(rows), {"app:requests": 321})
        rows = self.counted("-e", "app:requests,app:requests.404", "--", self.program)
        self.assertEqual(self.values(rows), {"app:requests": 321, "app:requests.404": 20})

    def test_its_regions(self):
        rows = self.counted("--regions", "-e", "app:requests", "--", self.program)
        values = self.values(rows, "parse")
        self.assertEqual((values["region:calls"], values["app:requests"]), (2, 300))

    def test_it_runs_with_no_listener(self):
        self.assertEqual(self.execute([self.program]).returncode, 0)


class OldListener(ProtocolTest):
    ORDERS = "fire=7 key=404 key=404 keys=5000"

    def assert_has_the_orders(self, board):
        described = {"requests": "Requests served", "errors": "Requests that failed"}
        self.assertEqual(board.events(), described)
        requests = list(board.events()).index("requests")
        self.assertEqual(board.count(requests), 5009)
        keyed = {key: board.keyed(requests, key) for key in (0, 1, 404, 5000)}
        self.assertEqual(keyed, {0: 0, 1: 1, 404: 3, 5000: 1})

    def test_a_command_accepts_its_invitation(self):
        address, secret = secrets.randbits(64), secrets.randbits(64)
        invitation = f"1:{address:x}:{secret:x}:{os.geteuid():x}:{COUNT_WISH:x}.{KEYS_WISH:x}"
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as door:
            door.bind(protocols.door_address(address))
            door.listen()
            door.setblocking(False)
            # A program passes over the invitations of versions that it does not know.
            env = {"UPMU_APP_LISTENERS": f"2:later,{invitation}"}
            self.execute([self.marked, *self.ORDERS.split()], env=env)
            with door.accept()[0] as channel:
                message, (fd,), _, _ = socket.recv_fds(channel, 64, 1)
        self.assertEqual(message, struct.pack("<QQ", secret, 0))
        board = Board(fd)
        self.addCleanup(board.close)
        self.assert_has_the_orders(board)

    def test_it_attaches_and_outlasts_a_sweep(self):
        program = self.start_marked(f"wait {self.ORDERS} wait")
        board = Board.of(program.pid)
        self.addCleanup(board.close)
        self.assertTrue(board.is_locked(Board.ALIVE_LOCK))
        board.wish(COUNT_WISH)
        board.wish(KEYS_WISH)
        self.listed("-p", program.pid)
        self.resume_marked(program)
        self.listed("-p", program.pid)
        self.assert_has_the_orders(board)

    def test_it_reads_regions(self):
        store = Store.make("app:requests", cookie=12345)
        self.addCleanup(store.close)
        orders = "@worker passes=5 +outer fire=9 -outer -outer".split()
        self.execute([self.marked, *orders], env={"UPMU_REGIONS": store.address()})
        wanted = {"pass": ("worker", 5, 5, [0, 0, 0, 0]), "outer": ("worker", 1, 9, [0, 0, 1, 0])}
        self.assertEqual(store.rows(), wanted)
