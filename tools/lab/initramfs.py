# SPDX-License-Identifier: MIT
"""Makes the guest's first file system: busybox, init, and the modules that reach the host."""

from __future__ import annotations

import lzma
import shutil
import subprocess
import tempfile
from pathlib import Path

from lab.catalogue import GUEST

# In the order of loading. Each kernel has some of them built in, or does without.
MODULES = [
    "virtio_pci_modern_dev",
    "virtio_pci_legacy_dev",
    "virtio_pci",
    "netfs",
    "fscache",
    "9pnet",
    "9pnet_virtio",
    "9p",
]


def unpacked(module: Path) -> bytes:
    data = module.read_bytes()
    return lzma.decompress(data) if module.suffix == ".xz" else data


def write_initramfs(archive: Path, sysroot: Path, kernel: Path) -> None:
    available = {path.name.partition(".")[0]: path for path in kernel.rglob("*.ko*")}
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch)
        for folder in ("bin", "modules"):
            (tree / folder).mkdir()
        shutil.copy(sysroot / "bin/busybox", tree / "bin")
        (tree / "bin/sh").symlink_to("busybox")
        shutil.copy(GUEST / "support/init", tree)
        for helper in ("registers", "unload-modules"):
            shutil.copy(GUEST / "support" / helper, tree / "bin")
        for place, name in enumerate(MODULES):
            if module := available.get(name):
                (tree / f"modules/{place:02}-{name}.ko").write_bytes(unpacked(module))

        paths = sorted(tree.rglob("*"))
        # Tests drop privileges, whatever the host's umask.
        for path in paths:
            path.chmod(0o755)
        names = "".join(f"{path.relative_to(tree)}\n" for path in paths)
        with archive.open("wb") as output:
            command = ["cpio", "--create", "--format=newc", "--owner=0:0", "--quiet"]
            subprocess.run(command, input=names.encode(), stdout=output, cwd=tree, check=True)
