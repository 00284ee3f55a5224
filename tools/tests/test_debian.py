# SPDX-License-Identifier: MIT
"""debian/ agrees with the sources. ./dev package try builds on that, outside CI."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# What every Debian build has without asking, and Meson's own dependency.
IMPLIED = {"gcc", "g++", "libc6-dev", "dpkg-dev", "ninja-build"}


def field(paragraph, name):
    """The packages in a field of the paragraph of debian/control that has that first line."""
    paragraphs = (ROOT / "debian/control").read_text().split("\n\n")
    text = next(text for text in paragraphs if text.startswith(paragraph + "\n"))
    value = re.search(rf"^{name}:(.*(?:\n .*)*)", text, re.M)[1]
    return {item.split()[0] for item in value.split(",") if item.strip()}


def loaded_by(files):
    call = re.compile(r'UPMU_OPTIONAL_LOAD\([^"]*"[^"]+",\s*"([^"]+)"')
    return {package for file in files for package in call.findall(file.read_text())}


class Debian(unittest.TestCase):
    def test_the_command_recommends_every_library_that_it_loads(self):
        files = (ROOT / "src").rglob("*.c")
        self.assertEqual(field("Package: upmu", "Recommends"), loaded_by(files))

    def test_the_library_recommends_its_own(self):
        files = set((ROOT / "src").rglob("*.c")) - set((ROOT / "src/cli").rglob("*.c"))
        self.assertEqual(field("Package: libupmu0", "Recommends"), loaded_by(files))

    def test_the_packages_are_built_with_all_that_dev_builds_with(self):
        rows = map(str.split, (ROOT / "tools/packages.list").read_text().splitlines())
        wanted = {name.rstrip("?") for row in rows if row[:1] == ["build"] for name in row[1:]}
        self.assertIn("meson", wanted)
        self.assertEqual(wanted - IMPLIED - field("Source: upmu", "Build-Depends"), set())

    def test_the_changelog_has_the_projects_version(self):
        version = re.search(r"^  version: '(.*)'", (ROOT / "meson.build").read_text(), re.M)[1]
        self.assertEqual((ROOT / "debian/changelog").read_text().split()[1], f"({version})")
