# SPDX-License-Identifier: MIT
"""Installs to a prefix outside the checkout, removes the build, and uses what was installed."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def run(*command, **variables):
    """Standard output and error of a command that has to succeed."""
    result = subprocess.run(
        command,
        env={**os.environ, "LC_ALL": "C", **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    if result.returncode != 0:
        raise AssertionError(f"{command} exited {result.returncode}:\n{result.stdout}")
    return result.stdout


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="upmu-install-")
        cls.addClassCleanup(scratch.cleanup)
        cls.scratch = Path(scratch.name)
        cls.prefix = cls.scratch / "prefix"
        cls.lib = cls.prefix / "lib"
        build = cls.scratch / "build"
        # Unoptimised only because that compiles fastest.
        options = ["--buildtype=plain", "--libdir=lib", "-Dtests=disabled", "-Dman=enabled"]
        run("meson", "setup", f"--prefix={cls.prefix}", *options, build, ROOT)
        plan = json.loads((build / "meson-info/intro-installed.json").read_text())
        strays = [path for path in plan.values() if not Path(path).is_relative_to(cls.prefix)]
        if strays:
            raise AssertionError(f"these would land outside the prefix: {strays}")
        run("meson", "install", "-C", build, DESTDIR="")
        shutil.rmtree(build)
        cls.headers = sorted((cls.prefix / "include/upmu").glob("*.h"))

    def pkg_config(self, *options):
        path = str(self.lib / "pkgconfig")
        return shlex.split(run("pkg-config", *options, "upmu", PKG_CONFIG_PATH=path))

    def link_example(self, name, *flags):
        program = self.scratch / name
        run("gcc", ROOT / "examples/self_count.c", "-o", program, *flags)
        return program

    def exports(self):
        """Each of the shared library's symbols, as NAME@@NODE."""
        rows = run("nm", "--dynamic", "--defined-only", self.lib / "libupmu.so").splitlines()
        return [name for _, kind, name in map(str.split, rows) if kind != "A"]

    def declared_functions(self):
        """As the compiler lists them, so that no style of declaration is missed."""
        source, listing = self.scratch / "all.c", self.scratch / "all.txt"
        source.write_text("".join(f"#include <upmu/{h.name}>\n" for h in self.headers))
        run("gcc", "-fsyntax-only", "-aux-info", listing, source, *self.pkg_config("--cflags"))
        ours = [row for row in listing.read_text().splitlines() if str(self.prefix) in row]
        names = {re.search(r"\*/.*?(\w+) \((?!\*)", row)[1] for row in ours}
        # NAME_inline is exported as NAME, and a name that ends in _ is a private part of one.
        return {name.removesuffix("_inline") for name in names if not name.endswith("_")}

    def test_the_command_counts(self):
        output = run(self.prefix / "bin/upmu", "stat", "-j", "-e", "duration_time", "--", "true")
        self.assertGreater(json.loads(output)["value"], 0)

    def test_an_example_runs_with_the_shared_library(self):
        program = self.link_example("shared", *self.pkg_config("--cflags", "--libs"))
        self.assertRegex(run("readelf", "-d", program), r"NEEDED.*\[libupmu\.so\.\d+\]")
        self.assertIn("page-faults", run(program, LD_LIBRARY_PATH=str(self.lib)))

    def test_an_example_runs_with_the_static_library(self):
        flags = self.pkg_config("--static", "--cflags", "--libs")
        program = self.link_example("static", "-static", *flags)
        self.assertNotIn("NEEDED", run("readelf", "-d", program))
        self.assertIn("page-faults", run(program))

    def test_every_public_header_is_installed(self):
        expected = sorted(header.name for header in (ROOT / "include/upmu").glob("*.h"))
        self.assertIn("upmu.h", expected)
        self.assertEqual([header.name for header in self.headers], expected)

    def test_each_header_compiles_alone_as_c_and_cxx(self):
        compilers = [
            ("gcc", "-xc", "-std=c11"),
            ("clang", "-xc", "-std=c11"),
            ("g++", "-xc++", "-std=c++11"),
            ("clang++", "-xc++", "-std=c++20"),
        ]
        source = self.scratch / "header.c"
        cflags = self.pkg_config("--cflags")
        for header in self.headers:
            source.write_text(f"#include <upmu/{header.name}>\n" * 2)
            for compiler in compilers:
                with self.subTest(header=header.name, compiler=compiler):
                    self.assertEqual(run(*compiler, *WARNINGS, *cflags, "-fsyntax-only", source), "")

    def test_a_cxx_program_links_and_counts(self):
        program = self.scratch / "cxx"
        source = Path(__file__).with_name("consumer.cc")
        run("g++", *WARNINGS, source, "-o", program, *self.pkg_config("--cflags", "--libs"))
        output = run(program, LD_LIBRARY_PATH=str(self.lib))
        self.assertEqual(output.split(), [*self.pkg_config("--modversion"), "duration_time"])

    def test_the_library_exports_exactly_what_the_headers_declare(self):
        declared = self.declared_functions()
        self.assertIn("upmu_open", declared)
        self.assertEqual({symbol.partition("@")[0] for symbol in self.exports()}, declared)

    def test_each_export_has_a_version_node(self):
        exports = self.exports()
        self.assertTrue(exports)
        self.assertEqual([symbol for symbol in exports if "@UPMU_" not in symbol], [])

    def test_the_static_library_keeps_to_its_prefix(self):
        rows = run("nm", "--extern-only", "--defined-only", self.lib / "libupmu.a").splitlines()
        names = [row[2] for row in map(str.split, rows) if len(row) == 3]
        self.assertIn("upmu_open", names)
        self.assertEqual([name for name in names if not name.startswith("upmu_")], [])

    def test_man_finds_every_page(self):
        sources = sorted((ROOT / "man").glob("*.scd"))
        self.assertIn("upmu.1.scd", [source.name for source in sources])
        for source in sources:
            name, _, section = source.stem.rpartition(".")
            with self.subTest(source.stem):
                page = run("man", "-M", self.prefix / "share/man", "--where", section, name)
                self.assertIn(".SH NAME", Path(page.strip()).read_text())

    def test_bash_loads_the_completion(self):
        completion = self.prefix / "share/bash-completion/completions/upmu"
        output = run("bash", "-c", 'source "$0" && complete -p upmu', completion)
        self.assertRegex(output, r"-F \w+ upmu")
