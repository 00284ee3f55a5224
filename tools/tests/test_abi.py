# SPDX-License-Identifier: MIT
"""The ABI check passes additions and fails breaks, on edited copies of the real headers."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import abi
from commands import ROOT
from public_headers import Headers, without_contract

EXIT_END = "\tuint64_t system_ns; /* likewise */\n"
RESET = "UPMU_API int upmu_reset(struct upmu_set *set);"


class Edited(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="upmu-test-"))
        self.addCleanup(shutil.rmtree, self.folder)

    def headers(self, *edits):
        include = shutil.copytree(ROOT / "include", self.folder / "include", dirs_exist_ok=True)
        for old, new in edits:
            (header,) = [path for path in include.glob("upmu/*.h") if old in path.read_text()]
            header.write_text(header.read_text().replace(old, new, 1))
        return Headers(include)


class Contracts(Edited):
    def test_a_function_without_a_comment_is_named(self):
        stop = "UPMU_API int upmu_stop(struct upmu_set *set);"
        headers = self.headers(
            (RESET, f"{RESET}\n\nUPMU_API int upmu_alone(void);"),
            (stop, f"{stop}\nUPMU_API int upmu_third(void);"),
        )
        self.assertEqual({f.name for f in without_contract(headers)}, {"upmu_alone", "upmu_third"})


@unittest.skipUnless(shutil.which("abidiff"), "abigail-tools is not installed")
class Declarations(Edited):
    @classmethod
    def setUpClass(cls):
        cls.recorded = abi.declarations(Headers(ROOT / "include"))

    def breaks(self, *edits):
        return abi.breaks(self.recorded, abi.declarations(self.headers(*edits)))

    def test_additions_pass(self):
        added = "#define UPMU_NEW 7\nstruct upmu_new { int a; };\nint upmu_new(struct upmu_new *);"
        report = self.breaks(
            (EXIT_END, EXIT_END + "uint64_t later;\n"),
            ("\tUPMU_VERDICT_NO,\n", "UPMU_VERDICT_NO, UPMU_VERDICT_LATER,\n"),
            (RESET, f"{RESET}\n{added}"),
            ("upmu_fd(struct upmu_set *set)", "upmu_fd(struct upmu_set *renamed)"),
        )
        self.assertEqual(report, "")

    def test_breaks_fail_by_name(self):
        grown = (EXIT_END, EXIT_END + "uint64_t later;\n")
        for named, *edits in [
            ("upmu_reset", (RESET, "")),
            ("upmu_reset", (RESET, RESET.replace("*set", "*set, int how"))),
            ("user_ns", ("\tuint64_t user_ns; ", "uint64_t first, user_ns;")),
            ("user_ns", ("\tuint64_t user_ns; ", "double user_ns;"), grown),
            ("user_ns", ("\tuint64_t user_ns; ", "uint64_t renamed_ns;")),
            ("in_padding", ("\tint from_port;", "int from_port, in_padding;")),
            ("upmu_trace_element", ("\tuint8_t isa; ", "uint8_t isa; uint64_t later;")),
            ("UPMU_VERDICT_YES", ("\tUPMU_VERDICT_YES,", "UPMU_VERDICT_NEW, UPMU_VERDICT_YES,")),
            ("UPMU_TRACE_T32", ("\tUPMU_TRACE_T32,", "UPMU_TRACE_T32 = 9,")),
            ("UPMU_LATER", ("\tUPMU_SCOPE_SYSTEM,", "UPMU_SCOPE_SYSTEM, UPMU_LATER,")),
            ("UPMU_OPEN_THREAD", ("UPMU_OPEN_THREAD 0x20U", "UPMU_OPEN_THREAD 0x200U")),
            ("UPMU_FIRE", ("UPMU_FIRE(name, amount) ", "UPMU_FIRE(name, amount, more) ")),
        ]:
            with self.subTest(edits=edits):
                self.assertIn(named, self.breaks(*edits))


@unittest.skipUnless(shutil.which("abidiff"), "abigail-tools is not installed")
class Exports(Edited):
    def exports(self, nodes="V1 { a; b; };", soname="x.so.0", private="int"):
        source, script, library = (self.folder / name for name in ("x.c", "x.map", "x.so"))
        functions = "".join(f"void {name}(struct s *s) {{}}\n" for name in "abc")
        source.write_text(f"struct s {{ {private} field; }};\n{functions}")
        script.write_text("V0 { local: *; };" + nodes)
        link = f"-Wl,-soname,{soname},--version-script,{script}"
        subprocess.run(["gcc", "-g", "-shared", "-fPIC", link, source, "-o", library], check=True)
        return abi.exports(library)

    def test_a_new_node_and_a_changed_private_type_pass(self):
        later = self.exports("V1 { a; b; }; V2 { c; } V1;", private="double")
        self.assertEqual(abi.breaks(self.exports(), later), "")

    def test_a_lost_symbol_a_moved_one_and_another_soname_fail(self):
        recorded = self.exports()
        self.assertIn("b@@V1", abi.breaks(recorded, self.exports("V1 { a; };")))
        self.assertIn("b@@V1", abi.breaks(recorded, self.exports("V1 { a; }; V2 { b; } V1;")))
        self.assertIn("x.so.1", abi.breaks(recorded, self.exports(soname="x.so.1")))
