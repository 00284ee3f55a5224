# SPDX-License-Identifier: MIT
"""What `upmu trace record` refuses from a machine's description. The guest's tests record."""

import json
import os
import platform

from support import CommandTest

PMU = "sys/bus/event_source/devices/cs_etm"
FORMAT = {
    "preset": "config:0-3",
    "branch_broadcast": "config:8",
    "cycacc": "config:12",
    "contextid": "config:14",
    "contextid1": "config:14",
    "contextid2": "config:15",
    "timestamp": "config:28",
    "retstack": "config:29",
    "sinkid": "config2:0-31",
    "configid": "config2:32-63",
    "cc_threshold": "config3:0-11",
}
# TRCIDR0 to TRCIDR4, and TRCDEVARCH.
PLAIN = 0x08000C81, 0x4100F400, 0x488, 0x4, 0x2, 0x47704A13
ETE = 0x2801CEA1, 0x4100FFF0, 0x50001088, 0x10, 0x4, 0x47705A13
# Where a capture that passes every check ends, since this kernel has no PMU of the tree's type.
ACCEPTED = "cannot trace task"


class Refusals(CommandTest):
    def machine(self, changes=None):
        """CPU 1 is offline, CPU 2 has no tracer, and the numbers are sparse."""
        files = {f"{PMU}/format/{name}": text for name, text in FORMAT.items()}
        files |= {f"{PMU}/type": 1 << 30, f"{PMU}/sinks/tmc_etr0": "0x12345678"}
        files[f"{PMU}/events/autofdo"] = "configid=0xa7c3dddd"
        files |= {f"sys/devices/system/cpu/{name}": "0,2,64-65" for name in ("online", "possible")}
        for cpu, values in {0: ETE, 1: (0,) * 6, 64: PLAIN, 65: PLAIN}.items():
            names = [*(f"trcidr/trcidr{i}" for i in range(5)), "mgmt/trcdevarch"]
            registers = {**dict(zip(names, values)), "trcidr/trcidr8": 0, "mgmt/trcauthstatus": 0}
            files |= {f"{PMU}/cpu{cpu}/{name}": hex(value) for name, value in registers.items()}
        files |= changes or {}
        return self.make_root({name: text for name, text in files.items() if text is not None})

    def refused(self, flags, what, fix="", root=None):
        self.root = root or getattr(self, "root", None) or self.machine()
        arguments = ["--root", self.root, "trace", "record", *flags, "--", self.upmu, "--version"]
        self.assert_refused(arguments, 125, what, fix)
        self.assertFalse((self.folder / "perf.data").exists())

    def test_no_coresight_no_tracer_and_no_sink_are_told_apart(self):
        self.refused([], "has no CoreSight", "modprobe", self.make_root({}))
        self.refused([], "no CoreSight tracer", "coresight-etm4x", self.make_root({f"{PMU}/type": 9}))
        root = self.machine({f"{PMU}/sinks/tmc_etr0": None})
        self.refused([], "no CoreSight sink", "coresight-tmc", root)
        self.refused([], "tracer of CPU 64", "ETMv3", self.machine({f"{PMU}/cpu64/trcidr/trcidr1": ""}))
        if platform.machine() == "x86_64":
            self.assert_refused(["trace", "record", "true"], 125, "x86-64", "arm64")

    def test_a_feature_that_a_tracer_lacks_names_its_cpus(self):
        for flags in ["--return-stack"], ["--branch-broadcast"], ["-e", "cs_etm/retstack/u"]:
            self.refused(flags, "tracer on CPUs 64-65 lacks")
            self.refused([*flags, "--on-cpus", "0"], ACCEPTED)
        self.refused(["--cycle-threshold", "8"], "CPU 0 cannot go so low", "at least 16")
        self.refused(["-e", "cs_etm/contextid2/u"], "EL2")
        at_el2 = self.machine({f"{PMU}/format/contextid": "config:15"})
        self.refused(["--context-ids"], "CPUs 64-65 lacks", root=at_el2)
        old = self.machine({f"{PMU}/format/cc_threshold": None})
        self.refused(["--cycle-threshold", "99"], "no field cc_threshold", root=old)

    def test_cpus_that_cannot_be_traced(self):
        self.refused(["-C", "0-1"], "CPU 1", "offline")
        self.refused(["-C", "0,2"], "CPU 2", "no tracer")
        self.refused(["-C", "66"], "CPU 66", "does not exist")
        self.refused(["-C", "0-"], "bad list of CPUs")

    def test_perfs_spelling(self):
        for event in "//u", "/@tmc_etr0/", "/@tmc_etr0,autofdo,preset=1/k", "/cycacc, @tmc_etr0/u":
            self.refused(["-e", f"cs_etm{event}"], ACCEPTED)
        self.refused(["-e", "cs_etm/@tmc_etr0,autofd/u"], "column 18", "did you mean autofdo")
        self.refused(["-e", "cs_etm/@etb/u"], "unknown sink", "tmc_etr0")
        self.refused(["-e", "cs_etm/@etb/u", "--sink", "tmc_etr0"], "two sinks")
        self.refused(["-e", "cs_etm/preset=1/u"], "preset alone", "autofdo")
        for event in "cycles", "cs_etm//u,cycles", "cs_etm//D":
            self.refused(["-e", event], "one event of cs_etm")

    def test_filters_as_they_are_typed(self):
        for text in (
            "filter main",
            " FILTER\tmain ,\r\n",
            f"filter main/0x10@{self.upmu},filter * @ {self.upmu}",
            "start main stop main",
            "filter main / main",
        ):
            self.refused(["--filter", text], ACCEPTED)

    def test_filters_that_cannot_be_used(self):
        for text, what, fix in (
            ("filter mian", "mian", "main"),
            ("filter main," * 9, "there are 9", "one range"),
            ("filter main," * 3, "CPUs 64-65", "at most 2 ranges"),
            ("filter main, start main", "either ranges", "one kind"),
            ("main", "begin with filter", ""),
            ("tracestop main", "begin with filter", ""),
            ("filter", "is missing", ""),
            ("", "empty filter", ""),
            ("start main/8", "no range", ""),
            ("filter main/0", "empty", "size"),
            ("filter 0x7fff0000/8", "no code at 0x7fff0000", "nm"),
            ("filter main#0", "from 1", ""),
            ("filter start @ nowhere", "No such file", ""),
            ("filter main @ /dev/null", "not an ELF file", ""),
            ("filter 0xffff800008000000/8", "kernel, which is not being traced", ""),
        ):
            with self.subTest(text):
                self.refused(["--filter", text], what, fix)
        self.refused(["-a", "--filter", f"filter main @ {self.upmu}"], "not on whole CPUs")

    def test_usage_and_outputs(self):
        self.assert_refused(["trace", "record"], 125, "nothing to record")
        self.refused(["-p", "1", "-C", "0"], "does not go with")
        self.refused(["--per-thread", "-a"], "does not go with")
        self.refused(["-p", str(1 << 30)], "no task has that ID")
        for size in "0", "2G", "1.5M", "4 pages", "":
            self.refused(["--buffer-size", size], "from 1K to 1G")
        for size in "64k", "4", "16MiB", "1 GB":
            self.refused(["--flight-recorder", size], ACCEPTED)
        (self.folder / "kept").write_text("precious")
        self.refused(["-o", "kept"], "will not replace", "--force")
        self.refused(["-o", "kept", "--force"], ACCEPTED)
        self.assertEqual((self.folder / "kept").read_text(), "precious")
        os.mkfifo(self.folder / "pipe")
        self.refused(["-o", "pipe"], "not a regular file")
        self.refused(["-o", "."], "a folder")

    def test_doctor_lists_tracers_by_cpu(self):
        lines = self.run_upmu("--root", self.machine(), "doctor", "-j").stdout.splitlines()
        found = [(each["topic"], each["detail"].split(", ")[0]) for each in map(json.loads, lines)]
        tracers = ["CPU 0: ETE 1.0", "CPUs 1,3-63: offline", "CPU 2: none", "CPUs 64-65: ETMv4.0"]
        self.assertEqual([detail for topic, detail in found if topic == "tracers"], tracers)
        self.assertIn(("sinks", "tmc_etr0"), found)
