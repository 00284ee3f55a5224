# SPDX-License-Identifier: MIT
"""Turns QEMU's execution logs into ETMv4 and ETE trace. docs/development.md has the options."""
