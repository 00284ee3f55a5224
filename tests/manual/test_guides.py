# SPDX-License-Identifier: MIT
"""Runs each command of the README and the guides, as written and in order. Each is one case."""

from __future__ import annotations

import re
import shlex
import socket
import subprocess
import unittest
from dataclasses import dataclass
from typing import Callable

from pages import SOURCE, Page, is_as_shown
from reader import BUILT, IS_ROOT, PARANOIA, Reader


@dataclass
class Expect:
    """For the commands that hold `words`. A `console` block's own output needs none of these."""

    words: str
    prints: str | None = None  # a regular expression; "" for nothing at all
    writes: tuple[str, str] | None = None  # a file, and the same for its text
    status: int = 0
    goes_on: bool = False  # it is ended once it has printed that
    on: Callable | None = None  # a method of Reader that stands in for hardware
    before: Callable | None = None  # what the reader would have done meanwhile
    instead: Callable | None = None
    skip: str = ""


def build_with_the_recipe(case):
    """What ./dev build would do after the edit: compile one file, and link."""
    source = case.reader.home / "recipes.c"
    table = "upmu_controller_recipes[] = {\n"
    text = (SOURCE / "src/event/recipes.c").read_text()
    source.write_text(text.replace(table, table + case.page.c_blocks[0]))
    objects = subprocess.check_output(["ninja", "-C", BUILT, "-t", "query", "upmu"], text=True)
    objects = [BUILT / name for name in re.findall(r"\S+\.o$", objects, re.M)]
    includes = [f"-I{SOURCE}/src", f"-I{SOURCE}/include"]
    libraries = [BUILT / "src/libupmu.a", "-pthread", "-ldl"]
    command = ["gcc", "-o", case.reader.home / "build/upmu", *includes, source, *objects, *libraries]
    subprocess.run(command, check=True)


def need_the_default_port(case):
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind(("127.0.0.1", 9477))
        except OSError as error:
            case.skipTest(f"port 9477: {error.strerror}")


def need_namespaces(case):
    if case.reader.run(["unshare", "--pid", "--fork", "--mount-proc", "true"])[0] or PARANOIA > 2:
        case.skipTest("needs a pid namespace, and perf_event_paranoid at 2 or less")


def until_the_server_has_events(case):
    status, _ = case.reader.type("until upmu list -p ${server-$service} | grep app:; do :; done")
    case.assertEqual(status, 0)


PMU, METERS = Reader.pretend_pmu, Reader.pretend_meters
NO_CORESIGHT = "needs CoreSight; the lab's test `record` uses the stand-in"
JOULES = r"\d+\.\d+ Joules +energy +# +\d+\.\d+ W"
DOCTOR = Expect("upmu doctor", r"(?s)software events.*CPU counters.*energy.*trace")

EXPECTED = {
    "README.md": [
        Expect("./dev run", skip="it makes another build; ./dev package try runs it"),
        Expect("./dev test", skip="it is what runs this test"),
        Expect("meson install", skip="it would change this machine; see the stage `install`"),
        DOCTOR,
        Expect("upmu stat -- ", r"msec task-clock[^$]*seconds time elapsed"),
        Expect("energy,mem-bytes", rf"{JOULES}.*\n.*mem-bytes +# +\d+\.\d+ GB/s", on=METERS),
        Expect("app:requests", r" 1000 +app:requests.*\n +[1-9]\d+ +page-faults"),
        Expect("upmu top", r"PID +CPU%", goes_on=True),
        Expect("upmu sched", skip="it names the reader's own service and cgroup"),
        Expect("upmu serve", r"127\.0\.0\.1:9477/metrics", goes_on=True, before=need_the_default_port),
        Expect("trace record", skip=NO_CORESIGHT),
        Expect("trace report", r"11,600 .* sort"),
    ],
    "docs/guides/perf-and-papi.md": [
        Expect("-j --strict", r'"value" : \d.*"quality" : "measured", "scope".*"source".*"note"'),
        Expect("--metric", r" 2\.500 +ipc", on=PMU),
        Expect("./count", r"\ninstructions: ([1-9]\d* \n|.*fix: )"),
        Expect("PAPI_TOT_INS", status=1),
    ],
    "docs/guides/instrumenting.md": [
        Expect("app:orders.*", r" 1000 +app:orders\b.*\n +900 +app:orders.200.*\n +100 +app:orders.404"),
        Expect("--regions", r"(?s)Region 'order'.* 1000 +region:calls"),
        Expect("UPMU_EVENTS", r"(?s)order.*1,?000.*task-clock"),
        Expect("server=$!", ""),
        Expect("-p $server", r"(?s)( \d+ +app:requests.* \d+ +app:bytes.*){2}",
               before=until_the_server_has_events),
        Expect("kill", ""),
    ],
    "docs/guides/noisy-neighbour.md": [
        Expect("=$!", ""),
        Expect("upmu stat", r" \d+ +app:requests", before=until_the_server_has_events),
        Expect("upmu top", r"(?s)^(?=.* xz\n)(?=.* server\n)"),
        Expect("sched protect", writes=("sched.jsonl", r'(?s)"start".*"app:requests".*"end"')),
        Expect("upmu report", "", writes=("sched.html", r"(?s)<html.*protect")),
        Expect("sched budget", r"for a limit of 250[^$]*restored +everything"),
        Expect("kill", ""),
    ],
    "docs/guides/energy.md": [
        Expect("upmu list", r"energy-ram +usable", on=METERS),
        Expect("upmu explain", r"1\. measured.*\n.*\(package-0\) \+ .*\(dram\)", on=METERS),
        Expect("-- sleep", JOULES, on=METERS),
        Expect("-r 3 -- ", rf"{JOULES}.*\+-", on=METERS),
        Expect("-o old.jsonl", "", writes=("old.jsonl", r'"Joules".*"runs" : 3'), on=METERS),
        Expect("-o new.jsonl", "", writes=("new.jsonl", r'"Joules".*"runs" : 3'), on=METERS),
        Expect("--compare", "", writes=("change.html", r"(?s)old\.jsonl.*new\.jsonl")),
        Expect("--per-socket", r"(?s)(S0 .*\d Joules energy-ram.*\d bytes +mem-bytes.*){2}", on=METERS),
        Expect("upmu top", r"Power +\d[^$]* WATTS", on=METERS),
    ],
    "docs/guides/arm-trace.md": [
        DOCTOR,
        Expect("trace record", skip=NO_CORESIGHT),
        Expect("summary", r"instructions +24181\n[^$]*gaps +0 "),
        Expect("-f folded", "", writes=("run.folded", r"main;sort \d+\n")),
        Expect("-f lcov", writes=("run.info", r"SF:.*tour\.c\n[^$]*DA:\d+,[1-9]")),
        Expect("-f branches", r"\A(.*[0-9a-f]{6}.*\n){5}\Z"),
    ],
    "docs/guides/containers.md": [
        DOCTOR,
        Expect("caps=", ""),
        Expect("unshare", r"method: (bpf|samples)[^$]*outside this pid namespace", before=need_namespaces),
        Expect("docker run", skip="needs a container engine, and an image"),
    ],
    "docs/guides/new-hardware.md": [
        Expect("cpus", ""),
        Expect("$pmu", ""),
        Expect("./dev build", instead=build_with_the_recipe),
        Expect("build/upmu", r"scale=32 "),
    ],
}


def expectation_of(page, command):
    return next((each for each in EXPECTED[page.name] if each.words in command.text), None)


class PageTest(unittest.TestCase):
    page: Page

    @classmethod
    def setUpClass(cls):
        cls.reader = Reader()
        cls.addClassCleanup(cls.reader.close)
        for name, text in cls.page.files().items():
            (cls.reader.home / name).write_text(text)

    def check_flags(self, text):
        """--help is answered only if every flag before it is known, and then nothing is run."""
        words = shlex.split(text.replace("\\\n", ""))
        if "upmu" in words:
            words = [*words[words.index("upmu") :], "--"]
            status, output = self.reader.run([*words[: words.index("--")], "--help"])
            self.assertEqual((status, output[:6]), (0, "Usage:"), output)

    def follow(self, command):
        expected = expectation_of(self.page, command) or Expect("")
        if expected.skip:
            self.check_flags(command.text)
            self.skipTest(expected.skip)
        if not IS_ROOT and (PARANOIA > 2 or re.search(r"^sudo |old\.jsonl", command.text)):
            self.skipTest("needs root")
        if expected.instead:
            return expected.instead(self)
        self.assertTrue(
            expected.prints is not None or expected.writes or command.shown is not None,
            "say in EXPECTED what it prints, or show that in a console block",
        )
        if expected.before:
            expected.before(self)
        variables = expected.on(self.reader) if expected.on else None
        until = expected.prints if expected.goes_on else None
        status, output = self.reader.type(command.text, variables, until)
        said = f"\n$ {command.text}\n{output}"
        self.assertEqual(status, expected.status, said)
        if command.shown is not None:
            self.assertTrue(is_as_shown(output, command.shown), f"the page shows otherwise:{said}")
        if expected.prints is not None:
            self.assertTrue(re.search(expected.prints or r"\A\Z", output), f"{expected.prints}{said}")
        if expected.writes:
            name, pattern = expected.writes
            self.assertTrue(re.search(pattern, (self.reader.home / name).read_text()), pattern)


class Coverage(unittest.TestCase):
    def test_every_guide_is_run_and_in_the_readme(self):
        guides = {str(path.relative_to(SOURCE)) for path in SOURCE.glob("docs/guides/*.md")}
        self.assertEqual(guides, set(EXPECTED) - {"README.md"})
        self.assertEqual([name for name in guides if name not in Page("README.md").text], [])

    def test_no_expectation_has_outlived_its_command(self):
        for page in map(Page, EXPECTED):
            used = [expectation_of(page, command) for command in page.commands]
            self.assertEqual([each.words for each in EXPECTED[page.name] if each not in used], [])

    def test_the_readmes_c_compiles(self):
        command = ["gcc", "-fsyntax-only", "-Wall", "-Werror", f"-I{SOURCE}/include", "-xc", "-"]
        subprocess.run(command, input="".join(Page("README.md").c_blocks), text=True, check=True)

    def test_only_numbers_spacing_and_dots_are_forgiven(self):
        shown = ["1,000 calls ...", "...", "0.5 app:orders.200"]
        self.assertTrue(is_as_shown("  7  calls # rate\n\nmore\n12.25 app:orders.200\n", shown))
        self.assertFalse(is_as_shown("7 calls\n1 app:orders.404\n", shown))
        self.assertFalse(is_as_shown("7 calls\n1 app:orders.200\nwarning\n", shown))
        self.assertFalse(is_as_shown("warning\n", []))


def load_tests(loader, tests, pattern):
    for page in map(Page, EXPECTED):
        cases = {
            f"test_line_{command.line:03}": lambda case, command=command: case.follow(command)
            for command in page.commands
        }
        made = type(page.name.rpartition("/")[2], (PageTest,), {"page": page, **cases})
        tests.addTests(loader.loadTestsFromTestCase(made))
    return tests
