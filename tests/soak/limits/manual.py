# SPDX-License-Identifier: MIT
"""Finds limits in the docs, the manual pages and the headers, and knows which nobody asked for."""

import re

from commands import ROOT

SCALES = {"": 1, " million": 10**6, " KiB": 2**10, " MiB": 2**20, "G": 2**30}
NUMBER = r"(?<![\w.,-])(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e\+?\d+)?)( million| KiB| MiB|G\b|)"
# Every number in these is a limit.
LISTS = r"^#+ (?:LIMITS|Limits)\n(?s:.*?)(?=^#|\Z)|^#define UPMU_\w*MAX_\w+ +\d+"
HTTP_STATUSES = {413, 414, 429, 431}

PAGES = {
    path.relative_to(ROOT): path.read_text()
    for pattern in ("docs/*.md", "man/*.scd", "include/upmu/*.h")
    for path in sorted(ROOT.glob(pattern))
    if path.name != "thunderx.md"  # its limits are the hardware's
}
_read = set()


def value_of(match):
    value = float(match[1].replace(",", "")) * SCALES[match[2]]
    return int(value) if value.is_integer() else value


def numbers_in(text):
    return [value_of(match) for match in re.finditer(NUMBER, text)]


def stated(phrases):
    """The number that stands for # in each phrase. Any number stands for ?."""
    values = set()
    for phrase in phrases:
        pattern = r"[\s|:\[]+".join(map(re.escape, phrase.split()))
        pattern = pattern.replace(r"\#", NUMBER).replace(r"\?", r"[\d,]+(?: million| MiB)?")
        found = [(path, at) for path in PAGES for at in re.finditer(pattern, PAGES[path])]
        assert found, f"the manual does not say '{phrase}'"
        _read.update((path, match.start(1)) for path, match in found)
        values.update(value_of(match) for _, match in found)
    assert len(values) == 1, f"the manual gives {values} for {phrases}"
    return values.pop()


def paragraph_of(command, flag):
    page = next(PAGES[path] for path in PAGES if path.name == f"upmu-{command}.1.scd")
    return re.search(rf"^(?:\*-.*)?\*{flag}\*.*\n((?:\t.*\n)+)", page, re.M)[1]


def unread_numbers():
    for path, text in PAGES.items():
        for part in re.finditer(LISTS, text, re.M):
            for match in re.compile(NUMBER).finditer(text, *part.span()):
                if (path, match.start(1)) not in _read and value_of(match) not in HTTP_STATUSES:
                    line = text.count("\n", 0, match.start()) + 1
                    yield f"{path}:{line}: {match[0]}"
