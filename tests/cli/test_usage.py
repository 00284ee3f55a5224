# SPDX-License-Identifier: MIT
"""Options: how they are read, refused, documented and completed."""

import os
import re
import shutil
import subprocess

from support import SOURCE, CommandTest

SUBCOMMANDS = ["stat", "top", "list", "explain", "doctor", "trace", "sched", "serve", "report"]


class Program(CommandTest):
    def test_version(self):
        self.assertRegex(self.run_upmu("--version").stdout, r"\Aupmu \d+\.\d+\.\d+\n\Z")

    def test_help_lists_the_subcommands_and_fits_the_screen(self):
        text = self.run_upmu("--help").stdout
        self.assertEqual(re.findall(r"^  ([a-z]+)  ", text, re.M), SUBCOMMANDS)
        self.assertEqual(self.run_upmu("help").stdout, text)
        for name in SUBCOMMANDS:
            own = self.run_upmu(name, "-h").stdout
            self.assertEqual(self.run_upmu("help", name).stdout, own)
            self.assertLessEqual(max(map(len, (text + own).splitlines())), 80)

    def test_wrong_usage_is_2(self):
        self.assert_refused([], 2, "no subcommand")
        self.assert_refused(["sttat"], 2, "'sttat'", "did you mean `upmu stat`")
        self.assert_refused(["--verison"], 2, "--verison", "did you mean --version")
        self.assert_refused(["--root"], 2, "needs a value")
        self.assert_refused(["list", "a", "b"], 2, "unexpected argument 'b'")
        self.assert_refused(["trace", "report", ".", "out.txt"], 2, "no such file", "-o out.txt")
        self.assert_refused(["explain"], 2, "nothing to explain")
        self.assert_refused(["stat", "record", "true"], 125, "not supported")
        self.assert_refused(["doctor", "--verfy"], 2, "--verfy", "--verify")
        self.assertNotIn("did you mean", self.assert_refused(["frobnicate"], 2, "frob").stderr)

    def test_a_missing_root(self):
        self.assert_refused(["--root", "nowhere", "list"], 1, "nowhere")
        self.assert_refused(["--root", "nowhere", "stat", "true"], 125, "nowhere")
        self.assert_refused(["doctor"], 1, "nowhere", env={"UPMU_ROOT": "nowhere"})

    def test_another_pid_namespaces_proc_is_refused(self):
        unshare = ["unshare", "--pid", "--fork"]
        if self.is_sanitized():
            self.skipTest("LeakSanitizer would be misled by that /proc too")
        if not shutil.which("unshare") or self.execute([*unshare, "true"]).returncode:
            self.skipTest("cannot make a pid namespace")
        for line in (
            "stat -e faults -p 1 true",
            "list -p 1",
            "top -b -n1 -I10",
            "sched budget --dry-run -e faults --limit 9/s true",
        ):
            result = self.execute([*unshare, self.upmu, *line.split()])
            self.assertNotEqual(result.returncode, 0, line)
            self.assertRegex(result.stderr, "why: .*another pid namespace.*\n  fix: .*--mount-proc")

    def test_output_that_cannot_be_written_is_1(self):
        for argv in (["--help"], ["--version"], ["list", "cs"], ["explain", "cs"], ["doctor"]):
            with open("/dev/full", "wb") as full:
                self.assert_refused(argv, 1, "No space left", stdout=full)


class StatOptions(CommandTest):
    def test_the_ways_to_write_an_option(self):
        for flags in (
            ["-x;", "-ecs"],
            ["-ix", ";", "-e", "cs", "--"],
            ["--field-separator=;", "--event", "cs", "--scale", "--hybrid-merge"],
            ["--field-sep", ";", "--ev=cs"],
        ):
            self.assertRegex(
                self.run_upmu("stat", *flags, "true").stderr, r"\A[^;]+;;cs(:u)?;.*\n\Z"
            )

    def test_bad_values(self):
        for flags, what, fix in (
            (["--per-sokcet"], "unknown option", "--per-socket"),
            (["-Z"], "unknown option '-Z'", "--help"),
            (["--per"], "ambiguous", "--per-core"),
            (["--append=yes"], "takes no value", ""),
            (["-e", ""], "names no event", "upmu list"),
            (["-I", "0"], "out of range", "from 1 to 2147483647"),
            (["-I", "1.5"], "not a whole number", "milliseconds"),
            (["-I", "9" * 30], "out of range", ""),
            (["-D", "-2"], "out of range", "from -1"),
            (["-r", "1000001"], "out of range", "from 0 to 1000000"),
            (["--timeout", ""], "not a whole number", ""),
            (["--interval-count", "-1"], "out of range", ""),
            (["-p", "1,,2"], "not a list", "commas"),
            (["-t", "0"], "not a list", ""),
            (["-x", ""], "cannot be empty", ""),
            (["-x", '"'], "quote", ""),
            (["-G", ","], "no cgroup", ""),
            (["-C", "3-1"], "3-1", ""),
            (["--log-fd", "99"], "descriptor 99", ""),
            (["--control", "pipe:3"], "bad value", "fifo:"),
            (["--control", "fd:99"], "descriptor 99", ""),
            (["--control", "fifo:/dev/null"], "not a FIFO", "mkfifo"),
            (["--topdown"], "--topdown is not supported", "perf stat"),
            (["-g"], "not supported", "{cycles,instructions}"),
            (["-M", "IPC"], "not supported", "--metric"),
        ):
            with self.subTest(flags):
                self.assert_refused(["stat", *flags, "echo", "ran"], 125, what, fix)

    def test_conflicts(self):
        for flags in (
            "-x, -j",
            "-B -j",
            "--all-user --all-kernel",
            "-o file --log-fd 1",
            "-p 1 -t 1",
            "-p 1 -a",
            "-t 1 -C 0",
            "-p 1 -G a",
            "-G a --for-each-cgroup b",
            "-A",
            "--per-core -p 1",
            "-a -A --per-node",
            "--per-thread",
            "--per-thread -C 0",
            "--interval-count 1",
            "--interval-clear",
            "-r 2 -I 10",
        ):
            with self.subTest(flags):
                self.assert_refused(["stat", *flags.split(), "echo", "ran"], 125, "-")
        self.assert_refused(["stat", "-r", 2], 125, "needs a command")


class Documented(CommandTest):
    def complete(self, line):
        if not shutil.which("bash"):
            self.skipTest("no bash")
        words = re.findall(r"[:=]|[^\s:=]+", line) + [""] * line.endswith(" ")
        script = """source "$1"; COMP_LINE=$2; COMP_POINT=${#2}; shift 2
            COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _upmu "$1"
            printf '%s\\n' "${COMPREPLY[@]}" """
        argv = ["bash", "-c", script, "-", SOURCE / "completion/upmu.bash", line, *words]
        result = self.execute(argv, env={"PATH": f"{self.programs}:/usr/bin:/bin"})
        self.assertEqual(result.stderr, "")
        return set(result.stdout.split())

    def flags_in_help(self, *subcommand):
        text = self.run_upmu(*subcommand, "--help").stdout
        return set(filter(None, sum(re.findall(r"^  (?:(-\w), |    )(--[a-z-]+)", text, re.M), ())))

    def subcommands(self, *above):
        """Itself and all beneath it, as --help lists them."""
        yield list(above)
        listing = self.run_upmu(*above, "--help").stdout.partition("\nSubcommands:\n")[2]
        for name in re.findall(r"^  ([a-z]+)  ", listing, re.M):
            yield from self.subcommands(*above, name)

    def test_each_subcommand_has_a_manual_page_and_each_page_a_subcommand(self):
        pages = {"-".join(["upmu", *subcommand]) + ".1.scd" for subcommand in self.subcommands()}
        self.assertEqual(pages, {page.name for page in SOURCE.glob("man/*.1.scd")})

    def test_help_manual_and_completion_have_the_same_flags(self):
        for subcommand in self.subcommands():
            with self.subTest(subcommand):
                flags = self.flags_in_help(*subcommand)
                self.assertIn("--root", flags)
                page = (SOURCE / "man" / ("-".join(["upmu", *subcommand]) + ".1.scd")).read_text()
                entries = "\n".join(re.findall(r"^\*-.*(?=\n\t)", page, re.M))
                self.assertEqual(set(re.findall(r"\*(-[\w-]+)\*", entries)), flags)
                self.assertEqual(self.complete(" ".join(["upmu", *subcommand, "-"])), flags)

    def test_help_has_every_flag_in_the_sources(self):
        sources = "".join(path.read_text() for path in SOURCE.glob("src/cli/**/*.[ch]"))
        rows = r"""(?:\bFLAG\(|\{)(?:'.'|[A-Z_]+), "([a-z-]+)", (?:NULL|"[A-Z]+"),[\s\\]+\""""
        names = {f"--{name}" for name in re.findall(rows, sources)}
        flags = set().union(*(self.flags_in_help(*each) for each in self.subcommands()))
        self.assertEqual(names, {flag for flag in flags if flag.startswith("--")})

    def test_completing_subcommands(self):
        self.assertEqual(self.complete("upmu "), set(SUBCOMMANDS))
        self.assertEqual(self.complete("upmu --root / e"), {"explain"})

    def test_completing_events(self):
        self.need_counting()
        self.assertEqual(self.complete("upmu stat -e task-c"), {"task-clock"})
        self.assertEqual(self.complete("upmu stat --event=page-f"), {"page-faults"})
        self.assertEqual(self.complete("upmu stat -a -e cs,fau"), {"cs,faults"})
        self.assertEqual(self.complete("upmu stat -e cs:u,task-c"), {"u,task-clock"})
        self.assertEqual(self.complete("upmu explain minor"), {"minor-faults"})

    def test_completing_a_programs_events(self):
        marked = os.environ["UPMU_MARKED"]
        self.assertEqual(self.complete(f"upmu list --exe {marked} app:r"), {"requests"})
        process = self.start([marked, "wait"], stdin=subprocess.PIPE)
        process.stdout.readline()
        self.assertEqual(self.complete(f"upmu stat -p {process.pid} -e app:e"), {"errors"})

    def test_completing_the_command(self):
        self.assertEqual(self.complete("upmu stat -r 3 workloa"), {"workload"})
        self.assertEqual(self.complete("upmu stat -- workloa"), {"workload"})
        self.assertEqual(self.complete("upmu stat ls --per"), set())
