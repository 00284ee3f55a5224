# SPDX-License-Identifier: MIT
"""upmu serve with Prometheus's own programs, and the files that are shipped for it."""

import http.client
import json
import re
import shutil
import time
import urllib.parse

from exporting import Page, ServeTest, read_until, wait_for
from support import PATIENCE, SOURCE

RULES = SOURCE / "examples/prometheus"


def get(address, path):
    connection = http.client.HTTPConnection(address, timeout=PATIENCE)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.read().decode() if response.status == 200 else None
    finally:
        connection.close()


class Prometheus(ServeTest):
    def start_on_loopback(self, name, *flags):
        """Returns the address that it chose."""
        argv = [self.prometheus_program(name), "--web.listen-address=127.0.0.1:0", *flags]
        pattern = r'msg="Listening on" address=(\S+)\n'
        return re.search(pattern, read_until(self.start(argv), pattern))[1]

    def test_a_query_gives_back_a_workloads_page_faults_from_two_exporters(self):
        self.prometheus_program("prometheus")
        name, folder = self.make_cgroup("prometheus")
        by_cgroup = self.serve("--by", "cgroup")
        by_cpu = self.serve("--by", "cpu")
        job = {"job_name": "upmu", "static_configs": [{"targets": [by_cgroup.address, by_cpu.address]}]}
        config = {
            "global": {"scrape_interval": "1s"},
            "rule_files": [str(RULES / "upmu.rules.yml")],
            "scrape_configs": [job],
        }
        (self.folder / "config.yml").write_text(json.dumps(config))
        address = self.start_on_loopback("prometheus", "--config.file=config.yml", "--storage.tsdb.path=data")

        def query(text):
            answer = get(address, "/api/v1/query?" + urllib.parse.urlencode({"query": text}))
            rows = json.loads(answer)["data"]["result"] if answer else []
            return {row["metric"]["instance"]: float(row["value"][1]) for row in rows}

        total = "sum by (instance) (upmu_page_faults_total)"
        before = wait_for(lambda: len(found := query(total)) == 2 and found)
        self.touch_in(folder, 123_456)
        now = time.time()
        wait_for(lambda: len(query(f"upmu_serve_reading_timestamp_seconds > {now}")) == 2)

        faults = query(f'upmu_cgroup_page_faults_total{{cgroup="/{name}"}}')
        self.assert_about(faults[by_cgroup.address], 123_456)
        for instance, after in query(total).items():
            self.assertGreaterEqual(after - before[instance], 123_456)
        self.assertEqual(query('{__name__="up"}'), {by_cgroup.address: 1, by_cpu.address: 1})
        self.assertEqual(set(query("sum by (instance) (resets(upmu_page_faults_total[1h]))").values()), {0})
        for exporter in (by_cgroup, by_cpu):
            self.assert_lint_is_clean(exporter.scrape())

    def test_node_exporter_takes_the_textfile(self):
        self.need_machine()
        read_until(self.start_serve("--by", "cpu", "--textfile", "upmu.prom", "--interval", 3600), "writing")
        flags = ["--collector.disable-defaults", "--collector.textfile", "--collector.textfile.directory=."]
        text = get(self.start_on_loopback("prometheus-node-exporter", *flags), "/metrics")
        self.assertIn("\nnode_textfile_scrape_error 0\n", text)
        theirs = Page("".join(re.findall(r"^(?:# \w+ )?upmu_.*\n", text, re.M)))
        self.assertEqual(theirs.series, Page((self.folder / "upmu.prom").read_text()).series)

    def test_the_example_rules(self):
        promtool = self.prometheus_program("promtool")
        for arguments in (
            ["check", "rules", "--lint-fatal", RULES / "upmu.rules.yml"],
            ["test", "rules", RULES / "upmu.rules.test.yml"],
        ):
            result = self.execute([promtool, *arguments])
            self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_the_rules_name_only_metrics_that_exist(self):
        self.make_cgroup()
        log = self.folder / "log"
        log.touch()
        exporter = self.serve("--by", "cgroup", "--sched-log", log)
        log.write_text('{"policy": "protect", "action": "sample", "speed": 1, "solo_speed": 1}\n')
        page = exporter.fresh()
        known = {*page.series, *page.by("upmu_event_info", "metric")}
        named = set(re.findall(r"(?<![:\w])upmu_\w+", (RULES / "upmu.rules.yml").read_text()))
        self.assertGreater(len(named), 10)
        self.assertLessEqual(named, known)


class Unit(ServeTest):
    """systemd itself is not started: that would need a machine of its own."""

    def setUp(self):
        super().setUp()
        if not shutil.which("systemd-analyze"):
            self.skipTest("no systemd-analyze")
        self.text = (SOURCE / "systemd/upmu-serve.service.in").read_text()

    def analyze(self, *arguments):
        result = self.execute(["systemd-analyze", *arguments])
        if "unrecognized option" in result.stderr:
            self.skipTest("systemd-analyze is older than 250")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result

    def calls_in(self, names):
        calls = {name for name in names if not name.startswith("@")}
        for group in set(names) - calls:
            listing = self.analyze("syscall-filter", group).stdout
            calls |= self.calls_in(re.findall(r"^ +([@\w-]+)$", listing, re.M))
        return calls

    def test_it_is_valid_and_little_exposed(self):
        unit = self.folder / "upmu-serve.service"
        unit.write_text(self.text.replace("@bindir@", str(self.programs)))
        self.assertNotIn(unit.name, self.analyze("verify", "--man=no", unit).stderr)
        self.analyze("security", "--offline=true", "--threshold=30", unit)

    def test_its_filter_allows_every_call_that_is_made(self):
        self.make_cgroup()
        if self.is_sanitized() or not shutil.which("strace"):
            self.skipTest("needs strace, and a build without a sanitizer's own calls")
        allowed = self.calls_in(re.search(r"^SystemCallFilter=(.*)", self.text, re.M)[1].split())
        program = self.start_marked("wait")
        (self.folder / "log").touch()
        flags = ["--by", "cgroup", "-p", program.pid, "--sched-log", "log", "--textfile", "a.prom"]
        # With -D, the process that is started, and later signalled, is upmu itself.
        exporter = self.serve(*flags, before=["strace", "-D", "-o", "calls"])
        exporter.fresh()
        self.stop(exporter.process)
        made = set(re.findall(r"^(\w+)\(", (self.folder / "calls").read_text(), re.M))
        self.assertIn("perf_event_open", made)
        self.assertEqual(made - allowed, set())
