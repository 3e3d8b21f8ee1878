# SPDX-License-Identifier: MIT
"""Headless Chromium, driven through its DevTools pipe with a real mouse and keyboard."""
import itertools
import json
import os
import select
import shutil
import subprocess

import pytest

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe"]


class Browser:
    def __init__(self, folder):
        program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        if not program:
            pytest.skip("needs the package chromium-headless-shell, or chromium")
        flags = FLAGS + ["--no-sandbox"] * (os.geteuid() == 0)
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", program, *flags,
             f"--user-data-dir={folder}", "about:blank"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.ids = itertools.count(1)
        self.unread = b""
        self.events = []
        self.session = {}

        page = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **page)
        for domain in "Page", "Runtime", "Network":
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=1200, height=600,
                  deviceScaleFactor=1, mobile=False)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 60)[0], "Chromium is silent"
            data = self.process.stdout.read(1 << 20)
            assert data, "Chromium has ended"
            self.unread += data
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        message = {"id": next(self.ids), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self.receive()).get("id") != message["id"]:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not (self.seen("Page.loadEventFired") and self.evaluate(
                "document.readyState == 'complete' && location.href") == path.as_uri()):
            self.receive()

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def point(self, box, click=False):
        for kind in ["mouseMoved"] + ["mousePressed", "mouseReleased"] * click:
            self.call("Input.dispatchMouseEvent", type=kind, clickCount=1,
                      button="none" if kind == "mouseMoved" else "left",
                      x=box["x"] + box["width"] / 2, y=box["y"] + box["height"] / 2)

    def press(self, key, code=0):
        for kind in "rawKeyDown", "keyUp":
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def close(self):
        """It ends by itself once its pipe is closed."""
        try:
            self.process.communicate(timeout=30)
        finally:
            self.process.kill()
