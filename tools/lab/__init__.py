# SPDX-License-Identifier: MIT
"""The QEMU lab: runs tests/guest on Debian's arm64 kernel, which has a real PMU driver."""
