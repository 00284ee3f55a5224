# SPDX-License-Identifier: MIT
"""Every link between the pages leads to a file, and to a heading in it."""

import re
import unittest

from pages import SOURCE


def anchors_in(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Links(unittest.TestCase):
    def test_each_leads_somewhere(self):
        links = [
            (page, *link)
            for page in [SOURCE / "README.md", *SOURCE.glob("docs/**/*.md")]
            for link in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text())
        ]
        self.assertGreater(len(links), 50)
        for page, name, anchor in links:
            with self.subTest(page=page.name, link=f"{name}#{anchor}"):
                target = page.parent / name if name else page
                self.assertTrue(target.exists())
                if anchor:
                    self.assertIn(anchor, anchors_in(target))

    def test_the_readme_lists_every_page(self):
        readme = (SOURCE / "README.md").read_text()
        pages = [f"docs/{page.name}" for page in SOURCE.glob("docs/*.md")]
        self.assertEqual([page for page in pages if f"]({page})" not in readme], [])
