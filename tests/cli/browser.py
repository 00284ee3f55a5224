# SPDX-License-Identifier: MIT
"""Headless Chromium, driven over pipes. It opens local files, and can resolve no host."""

import base64
import fcntl
import json
import os
import select
import shutil
import signal
import subprocess

from support import PATIENCE

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-extensions",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--hide-scrollbars",
]


def find_chromium():
    """Ubuntu's is a snap, which sees neither /tmp nor inherited pipes, so it is not taken."""
    path = shutil.which("chromium")
    return None if not path or os.path.realpath(path).endswith("/snap") else path


class Browser:
    def __init__(self, folder):
        their_input, self.orders = os.pipe()
        self.answers, their_output = os.pipe()

        def place_pipes():
            ends = (their_input, their_output)
            copies = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 5) for end in ends]
            os.dup2(copies[0], 3)
            os.dup2(copies[1], 4)

        # Its sandbox refuses root, and needs namespaces that containers often lack.
        self.process = subprocess.Popen(
            [find_chromium(), *FLAGS, "--no-sandbox", f"--user-data-dir={folder}", "about:blank"],
            env={**os.environ, "HOME": str(folder), "TMPDIR": str(folder)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            close_fds=False,
            preexec_fn=place_pipes,
            start_new_session=True,
        )
        os.close(their_input)
        os.close(their_output)
        self.unread, self.events, self.session, self.last_id = b"", [], {}, 0

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.orders)
        os.close(self.answers)

    def receive(self):
        while b"\0" not in self.unread:
            is_ready = select.select([self.answers], [], [], PATIENCE)[0]
            if not (more := is_ready and os.read(self.answers, 1 << 20)):
                raise AssertionError("Chromium does not answer")
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(text))
        return self.events[-1]

    def call(self, method, **parameters):
        self.last_id += 1
        order = {"id": self.last_id, "method": method, "params": parameters, **self.session}
        os.write(self.orders, json.dumps(order).encode() + b"\0")
        while (answer := self.receive()).get("id") != self.last_id:
            pass
        if "error" in answer:
            raise AssertionError(f"{method}: {answer['error']}")
        return answer["result"]

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, scheme="light", width=1200, height=1600):
        if not self.session:
            target = self.call("Target.createTarget", url="about:blank")
            self.session = self.call("Target.attachToTarget", flatten=True, **target)
            for domain in ("Page", "Runtime", "Network", "Log"):
                self.call(f"{domain}.enable")
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[feature])
        self.events = []
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        if "exceptionDetails" in answer:
            raise AssertionError(answer["exceptionDetails"])
        return answer["result"].get("value")

    def mouse(self, kind, x, y, **more):
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **more)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
