# SPDX-License-Identifier: MIT
"""`upmu trace report`: what genhtml and clang make of its coverage and its profiles."""

import collections
import re
import shutil
import subprocess

from encoder import execution
from encoder.features import Features
from encoder.perf_data import Layout
from generated import SETS, TraceTest, linked, path_of, run_of, tour

TOUR, SKEWED = execution.PROGRAMS / "tour.c", execution.PROGRAMS / "skewed.c"
PROFILING = "-fdebug-info-for-profiling"


def lines_with(source, text):
    return [i for i, line in enumerate(source.read_text().splitlines(), 1) if text in line]


class ExportTest(TraceTest):
    def need(self, tool):
        if not shutil.which(tool):
            self.skipTest(f"needs {tool}")

    def built_by_gcc(self, source, *flags):
        self.need("aarch64-linux-gnu-gcc")
        command = ["aarch64-linux-gnu-gcc", "-g", "-ffreestanding", "-nostdlib", "-static-pie"]
        subprocess.run([*command, "-Wl,-estart", *flags, source], check=True, cwd=self.folder)
        return execution.run(self.folder / "a.out")


class Coverage(ExportTest):
    def coverage(self, source, *arguments, **options):
        """The counts of a source's lines, and of its functions."""
        text = self.report("--format=lcov", *arguments, **options)
        record = text.partition(f"\nSF:{source}\n")[2].partition("end_of_record")[0]
        lines = {int(line): int(n) for line, n in re.findall(r"^DA:(\d+),(\d+)$", record, re.M)}
        functions = {name: int(n) for n, name in re.findall(r"^FNDA:(\d+),(.*)$", record, re.M)}
        self.assertIn(f"LF:{len(lines)}\nLH:{sum(map(bool, lines.values()))}\n", record)
        return lines, functions

    def test_lines_never_run_are_there_with_zero(self):
        runs = [run_of("tour", each, "-DROUNDS=1", "-O0") for each in SETS]
        for run in *runs, self.built_by_gcc(TOUR, "-DROUNDS=1"):
            with self.subTest(run.name):
                lines, functions = self.coverage(TOUR, self.record(run))
                self.assertEqual([lines[n] for n in lines_with(TOUR, "// never")], [0, 0, 0])
                self.assertEqual([lines[n] for n in lines_with(TOUR, "sink = depth")], [41])
                self.assertEqual([lines[n] for n in lines_with(TOUR, "items[i] = draw")], [40])
                self.assertEqual([functions[name] for name in ("never_run", "descend")], [0, 41])

    def test_agrees_with_addr2line_on_every_line(self):
        self.need("llvm-addr2line")
        run = run_of("tour", "T32", "-DROUNDS=1", "-O0")
        runs, expected = collections.Counter(run.log), {}
        addresses = "".join(f"{address - run.images[0].bias:#x}\n" for address in runs)
        command = ["llvm-addr2line", "-e", path_of(run)]
        places = subprocess.check_output(command, input=addresses, text=True)
        for count, place in zip(runs.values(), places.splitlines()):
            path, line = re.match(r"(.*):(\d+)", place).groups()
            if path == str(TOUR) and int(line):
                expected[int(line)] = max(count, expected.get(int(line), 0))
        lines, _ = self.coverage(TOUR, self.record(run))
        self.assertEqual({line: count for line, count in lines.items() if count}, expected)

    def test_inlined_code_counts_at_its_own_lines_and_at_the_call(self):
        runs = [run_of("skewed", "A64", flag) for flag in ("-gdwarf-5", "-gdwarf-4", "-gz")]
        for run in *runs, self.built_by_gcc(SKEWED, "-gsplit-dwarf", "-O1"):
            with self.subTest(path_of(run)):
                lines, _ = self.coverage(SKEWED, *[self.record(run)] * 2)
                self.assertEqual([lines[n] for n in lines_with(SKEWED, "// 100 times")], [200])
                self.assertEqual([lines[n] for n in lines_with(SKEWED, "// 1000 t")], [2000] * 2)

    def test_genhtml_accepts_it(self):
        self.need("genhtml")
        inputs = self.record(tour()), self.record(linked())
        self.report("--format=lcov", "-o", "all.info", *inputs, warns="libc.so.6 has no source")
        result = self.execute(["genhtml", "-o", "html", "all.info"])
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        page = next((self.folder / "html").rglob("tour.c.gcov.html")).read_text()
        self.assertRegex(page, r'(lineNoCov|tlaUNC)">\s*0 :.*// never')

    def test_sources_that_are_not_here_are_left_out_unless_all_are(self):
        moved = run_of("skewed", "A64", f"-fdebug-prefix-map={execution.PROGRAMS}=/gone")
        text = self.report("--format=lcov", self.record(moved), warns="no source file can be read")
        self.assertIn("SF:/gone/skewed.c", text)
        inputs = self.record(moved), self.record(tour())
        self.assertNotIn("/gone", self.report("--format=lcov", *inputs, warns="left out 2"))

    def test_warns_when_trace_was_lost(self):
        self.coverage(TOUR, self.record(tour(), Features(overflows=300)), warns="may have run")

    def test_refuses_a_program_without_lines(self):
        run = run_of("skewed", "A64", "-g0")
        for form in "lcov", "llvm":
            command = ["trace", "report", f"--format={form}", "--binary", path_of(run)]
            self.assert_refused([*command, self.record(run)], 1, "no source lines", "-g")


class Feedback(ExportTest):
    def optimise(self, run, instruction_set="A64", recording=None):
        """Returns clang's remarks, and each function's code, with the counts in their places."""
        recording = recording or self.record(run)
        self.report("--format=llvm", "--binary", path_of(run), "-o", "prof", recording)
        command = ["clang", *execution.TARGETS[instruction_set], "-O2", "-g", "-fPIE", PROFILING]
        command += ["-fprofile-sample-use=prof", "-Rpass-analysis=sample-profile", "-Werror"]
        result = self.execute([*command, "-ffreestanding", "-S", "-emit-llvm", "-o", "-", SKEWED])
        self.assertEqual(result.returncode, 0, result.stderr)
        metadata = dict(re.findall(r"^(!\d+) = !{(.*)}$", result.stdout, re.M))
        code = re.sub(r"!prof (!\d+)", lambda found: f"<{metadata[found[1]]}>", result.stdout)
        functions = re.findall(r"^define [^\n]*?@(\w+)(\(.*?)^}", code, re.M | re.S)
        return result.stderr, dict(functions)

    def assert_applied(self, remarks, functions):
        (line,) = lines_with(SKEWED, "// 100 times")
        self.assertRegex(remarks, rf"skewed.c:{line}:\d+: remark: Applied 100 samples")
        # LLVM adds 1 to each count, so that none is 0.
        self.assertIn('<!"function_entry_count", i64 981>', functions["often"])
        self.assertIn('<!"function_entry_count", i64 121>', functions["seldom"])
        self.assertRegex(functions["main"], '<!"branch_weights", i32 10[01], i32 90[01]>')

    def test_clang_applies_it_to_a_position_independent_program(self):
        for instruction_set, flags in (
            ("A64", ["-gdwarf-5", PROFILING]),
            ("A64", ["-gdwarf-4"]),
            ("A64", ["-gline-tables-only", PROFILING]),
            ("A64", ["-static", "-fno-PIE", PROFILING]),
            ("T32", [PROFILING]),
        ):
            with self.subTest(instruction_set, flags=flags):
                run = run_of("skewed", instruction_set, *flags)
                self.assertEqual(run.images[0].bias == 0, "-static" in flags)
                remarks, functions = self.optimise(run, instruction_set)
                self.assert_applied(remarks, functions)

    def test_clang_learns_where_an_indirect_call_goes(self):
        _, functions = self.optimise(run_of("skewed", "A64", "-gdwarf-5", PROFILING))
        self.assertRegex((self.folder / "prof").read_text(), r"\n 2: 1000 seldom:20 often:980\n")
        self.assertRegex(functions["apply"], r"icmp eq .*@often")

    def test_a_program_built_by_gcc_serves_too(self):
        self.assert_applied(*self.optimise(self.built_by_gcc(SKEWED, "-O1", "-fno-ipa-cp")))

    def test_the_binary_supplies_code_that_was_recorded_elsewhere(self):
        run = run_of("skewed", "A64", "-gdwarf-5", PROFILING)
        path = self.record(run.moved(0xAAAABBBB0000), layout=Layout(directory="/elsewhere"))
        self.assert_applied(*self.optimise(run, "A64", path))

    def test_unrolled_code_counts_as_the_source_would(self):
        source = self.folder / "unrolled.c"
        source.write_text(
            '#include "bare.h"\nvolatile int sink;\nint main(void) {\n'
            "#pragma unroll 4\nfor (int i = 0; i < 400; i++)\nsink = i;\nreturn 0; }\n"
        )
        program = execution.build(source, self.folder / "unrolled", flags=[PROFILING])
        recording = self.record(execution.run(program))
        text = self.report("--format=llvm", "--binary", program, recording)
        self.assertRegex(text, r"\n 3(\.\d+)?: 400\n")

    def test_refuses_lines_that_lack_their_functions(self):
        run = run_of("skewed", "A64", "-gline-tables-only")
        command = ["trace", "report", "--format=llvm", "--binary", path_of(run), self.record(run)]
        self.assert_refused(command, 1, "cannot make a profile", PROFILING)
