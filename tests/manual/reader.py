# SPDX-License-Identifier: MIT
"""
Types commands as a new user would: at the top of a built checkout, with upmu on the path, and as
root only after `sudo`. $UPMU_BUILT is the build folder.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from pages import SOURCE

BUILT = Path(os.environ["UPMU_BUILT"])
NOBODY = 65534
PATIENCE = 60  # seconds before a hang counts as a failure
IS_ROOT = os.geteuid() == 0
PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
# Variables outlive each command's shell, as they would in a terminal.
SCRIPT = """set -o pipefail; source .variables; set -a
{}
status=$?; declare -px | grep '^declare -x [a-z]' >.variables; exit $status"""


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


class Reader:
    def __init__(self):
        os.umask(0o022)
        self.cleanups = contextlib.ExitStack()
        scratch = self.cleanups.enter_context(tempfile.TemporaryDirectory(prefix="upmu-test-"))
        self.prefix = Path(scratch)
        self.prefix.chmod(0o755)
        self.home = self.prefix / "checkout"
        self.copy_the_product()
        self.home.chmod(0o777)
        (self.home / ".variables").touch()
        (self.home / ".variables").chmod(0o666)

    def close(self):
        self.cleanups.close()

    def copy_the_product(self):
        """Copies, because uid 65534 may not be able to reach the checkout."""
        shutil.copytree(SOURCE / "include", self.prefix / "include")
        shutil.copytree(SOURCE / "examples", self.home / "examples")
        flags = f"Cflags: -I{self.prefix}/include\nLibs: -L{self.prefix}/lib -lupmu"
        write_files(self.prefix, {
            "lib/upmu.pc": f"Name: upmu\nDescription:\nVersion: 0\n{flags}",
            "bin/sudo": '#!/bin/sh\nexec "$@"',
        })
        for built, copy in {
            "upmu": "bin/upmu",
            "tests/cli/upmu_with_pretend_pmu": "pretend/upmu",
            "tests/cli/load": "bin/load",
            "src/libupmu.so": "lib/libupmu.so.0",
            "examples/server": "checkout/build/examples/server",
        }.items():
            (self.prefix / copy).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(BUILT / built, self.prefix / copy)
        (self.prefix / "lib/libupmu.so").symlink_to("libupmu.so.0")
        for path in self.prefix.rglob("*"):
            path.chmod(0o755)

    def describe_machine(self, name, files):
        """A description with this machine's CPUs and software events, and `files`."""
        cpus = "sys/devices/system/cpu"
        own = {f"{cpus}/{each}": Path("/", cpus, each).read_text() for each in ("online", "possible")}
        own["sys/bus/event_source/devices/software/type"] = 1
        write_files(self.prefix / name, {**own, **files})
        return self.prefix / name

    def pretend_pmu(self):
        """The variables under which tests/cli/workloads/pretend_pmu.c stands in for a core PMU."""
        pmu = "sys/bus/event_source/devices/cpu"
        root = self.describe_machine("pmu", {f"{pmu}/type": 4, f"{pmu}/format/event": "config:0-7"})
        return {"UPMU_ROOT": str(root), "PATH": f"{self.prefix}/pretend:{os.environ['PATH']}"}

    def pretend_meters(self):
        """The same for a machine whose package takes 40 W, and whose DRAM 10 W and 1 GB/s."""
        zone, l3 = "sys/class/powercap/intel-rapl:0", "sys/fs/resctrl/mon_data/mon_L3_00"
        rates = {f"{zone}/energy_uj": 40e6, f"{zone}:0/energy_uj": 10e6, f"{l3}/mbm_total_bytes": 1e9}
        root = self.prefix / "meters"
        if root.exists():
            return {"UPMU_ROOT": str(root)}
        files = {f"{zone}/name": "package-0", f"{zone}:0/name": "dram"}
        for cpu in range(os.cpu_count()):
            files[f"sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"] = 0
            files[f"sys/devices/system/cpu/cpu{cpu}/cache/index3/id"] = 0
        self.describe_machine("meters", files | dict.fromkeys(rates, 0))
        began, ended = time.monotonic(), threading.Event()

        def advance():
            for name, rate in rates.items():
                (root / "new").write_text(f"{rate * (time.monotonic() - began):.0f}\n")
                (root / "new").chmod(0o400 if "energy" in name else 0o444)
                (root / "new").rename(root / name)

        def keep_advancing():
            while not ended.wait(0.005):
                advance()

        advance()
        thread = threading.Thread(target=keep_advancing)
        thread.start()
        self.cleanups.callback(thread.join)
        self.cleanups.callback(ended.set)
        return {"UPMU_ROOT": str(root)}

    def start(self, argv, uid=0, variables=None):
        """Returns the process and the file of its output. Its whole group is killed at the end."""
        output = self.cleanups.enter_context(tempfile.TemporaryFile("a+"))
        environment = {
            "PATH": f"{self.prefix}/bin:{os.environ['PATH']}",
            "HOME": str(self.home),
            "LC_ALL": "C",
            "PKG_CONFIG_PATH": f"{self.prefix}/lib",
            "LD_LIBRARY_PATH": f"{self.prefix}/lib",
            "UPMU_STATE_DIR": f"{self.home}/.state-{uid}",
            **(variables or {}),
        }
        user = {"user": uid, "group": uid, "extra_groups": []} if IS_ROOT and uid else {}
        process = subprocess.Popen(
            argv, cwd=self.home, env=environment, stdin=subprocess.DEVNULL, stdout=output,
            stderr=output, start_new_session=True, **user,
        )
        self.cleanups.callback(process.wait)
        self.cleanups.callback(os.killpg, process.pid, signal.SIGKILL)
        return process, output

    def run(self, argv, uid=0, variables=None, until=None):
        """Returns the status and the output. It is interrupted once that matches `until`."""
        process, output = self.start(argv, uid, variables)
        deadline = time.monotonic() + PATIENCE

        def printed():
            return os.pread(output.fileno(), 1 << 20, 0).decode(errors="replace")

        # It is left a zombie, so that its group's ID is not reused before the group is killed.
        while not (end := os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG)):
            if time.monotonic() > deadline:
                raise AssertionError(f"{argv} did not end:\n{printed()}")
            if until and re.search(until, printed()):
                os.killpg(process.pid, signal.SIGTERM)
                until = None
            time.sleep(0.005)
        return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status, printed()

    def type(self, text, variables=None, until=None):
        uid = 0 if text.startswith("sudo ") or PARANOIA > 2 else NOBODY
        script = f"source .variables; exec {text}" if until else SCRIPT.format(text)
        return self.run(["bash", "-c", script], uid, variables, until)
