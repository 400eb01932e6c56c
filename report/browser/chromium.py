"""Drives a headless Chromium through the DevTools protocol, over a pair of pipes."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

NAMES = ("chromium", "google-chrome")


class Chromium:
    """One tab. `problems` collects the console's errors and warnings, and uncaught exceptions."""

    def __init__(self, profile: Path) -> None:
        program = next(filter(None, map(shutil.which, NAMES)), None)
        if program is None:
            raise FileNotFoundError(f"none of {', '.join(NAMES)} is on PATH")
        flags = [
            "--headless",
            "--remote-debugging-pipe",
            f"--user-data-dir={profile}",
            # Its sandbox refuses to start as root, which CI is.
            "--no-sandbox",
            # The page must work offline, and the browser must call no one.
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--disable-background-networking",
            "--disable-dev-shm-usage",
            "--disable-gpu",
        ]
        # It reads from descriptor 3, and writes to 4.
        self._process = subprocess.Popen(
            ["bash", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "-", program, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env={"HOME": str(profile), "PATH": os.environ["PATH"]},
        )
        self._unread = b""
        self._calls = 0
        self._session: dict[str, str] = {}
        self._loaded = False
        self.problems: list[Any] = []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Runtime", "Log"):
            self.call(f"{domain}.enable")

    def close(self) -> None:
        # It leaves once its input ends.
        self._process.communicate()

    def _receive(self) -> Any:
        assert self._process.stdout is not None
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read(1 << 20)
            if not chunk:
                raise EOFError("the browser has ended")
            self._unread += chunk
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        event = message.get("method")
        self._loaded |= event == "Page.loadEventFired"
        if event in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"):
            self.problems.append(message["params"])
        return message

    def call(self, method: str, **params: object) -> Any:
        assert self._process.stdin is not None
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._calls:
            pass
        if "error" in reply:
            raise RuntimeError(f"{method}: {reply['error']}")
        return reply["result"]

    def evaluate(self, script: str) -> Any:
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        if "exceptionDetails" in reply:
            raise RuntimeError(f"{script}: {reply['exceptionDetails']}")
        return reply["result"].get("value")

    def open(self, page: Path, scheme: str = "light") -> None:
        """At a laptop's width. It returns once the charts are drawn."""
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=1366,
            height=768,
            deviceScaleFactor=1,
            mobile=False,
        )
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self._loaded = False
        self.call("Page.navigate", url=page.resolve().as_uri())
        while not self._loaded:
            self._receive()
        self.evaluate("new Promise(go => requestAnimationFrame(() => requestAnimationFrame(go)))")

    def texts(self, selector: str) -> list[str]:
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return list(self.evaluate(f"{nodes}.map(node => node.textContent)"))

    def drag(self, selector: str, start: tuple[float, float], end: tuple[float, float]) -> None:
        """The points are shares of the element's width and height."""
        box = self.evaluate(
            f"{{ const node = document.querySelector({json.dumps(selector)});"
            "node.scrollIntoView({block: 'center'}); node.getBoundingClientRect().toJSON() }"
        )
        for kind, (across, down) in (
            ("mousePressed", start),
            ("mouseMoved", end),
            ("mouseReleased", end),
        ):
            x, y = box["x"] + across * box["width"], box["y"] + down * box["height"]
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def click(self, selector: str, at: tuple[float, float] = (0.5, 0.5)) -> None:
        self.drag(selector, at, at)
