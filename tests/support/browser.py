"""Drives a real Chromium through chromedriver, which listens on loopback only."""

from __future__ import annotations

import base64
import http.client
import json
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from . import paths
from .programs import DEADLINE, environment, wait_until

# WebDriver's codes for keys that are no character.
KEYS = {"Tab": "\ue004", "Enter": "\ue007", "Shift": "\ue008", "Escape": "\ue00c", "End": "\ue010",
        "Home": "\ue011", "Left": "\ue012", "Up": "\ue013", "Right": "\ue014", "Down": "\ue015",
        "Space": " "}

# No name resolves, so neither a page nor the browser can reach out. Root cannot have the sandbox.
_FLAGS = ["--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
          "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
          "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe", "--hide-scrollbars",
          "--disable-lcd-text"]


class Browser:
    """Use as `with Browser() as browser:`. Elements are named by CSS selectors."""

    def __init__(self) -> None:
        driver, chromium = paths.tool("chromedriver"), paths.tool("chromium")
        self._folder = tempfile.TemporaryDirectory(prefix="tally-browser-")
        log = Path(self._folder.name, "driver.log")
        places = dict.fromkeys(("HOME", "TMPDIR"), self._folder.name)
        with log.open("w") as output:
            self._driver = subprocess.Popen([driver, "--port=0"], stdout=output, stderr=output,
                                            env=environment(None, env=places),
                                            start_new_session=True)
        self._session = "/session"
        try:
            started = wait_until(lambda: re.search(r"successfully on port (\d+)", log.read_text()),
                                 "chromedriver to listen")
            self._port = int(started[1])
            self._session += "/" + self._call("", capabilities={"alwaysMatch": {
                "goog:chromeOptions": {"binary": str(chromium), "args": _FLAGS},
                "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
                "timeouts": {"script": int(DEADLINE * 1000)}}})["sessionId"]
            self.resize(1280, 900)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Browser:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        os.killpg(self._driver.pid, signal.SIGKILL)
        self._driver.wait()
        wait_until(self._remove_folder, "the browser to let go of its folder")

    def open(self, path: Path, fragment: str = "") -> None:
        """Loads the file afresh, and forgets what earlier pages logged."""
        self._call("/url", url="about:blank")
        self.messages()
        self.requests()
        self._call("/url", url=path.as_uri() + fragment)

    def script(self, body: str, *arguments: object) -> Any:
        """Runs the body of a function in the page, and waits if it returns a promise."""
        return self._call("/execute/sync", script=body, args=arguments)

    def texts(self, selector: str) -> list[str]:
        """The text of each such element that is displayed."""
        texts: list[str] = self.script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter(node => node.checkVisibility()).map(node => node.textContent)", selector)
        return texts

    def text(self, selector: str) -> str:
        return "\n".join(self.texts(selector))

    def rows(self, selector: str) -> list[list[str]]:
        """The cells of the tables inside an element, folded or not."""
        rows: list[list[str]] = self.script(
            "return [...document.querySelectorAll(arguments[0] + ' tbody tr')]"
            ".map(row => [...row.cells].map(cell => cell.textContent))", selector)
        return rows

    def click(self, selector: str, text: str = "") -> None:
        """Clicks the first such element whose text holds `text`."""
        self.drag(selector, 0.5, 0.5, text)

    def drag(self, selector: str, start: float, end: float, text: str = "") -> None:
        """Presses the mouse at one share of an element's width, and lets go at another."""
        box = self.script(
            "const node = [...document.querySelectorAll(arguments[0])]"
            ".find(node => node.textContent.includes(arguments[1]));"
            "node.scrollIntoView({block: 'center'});"
            "return node.getBoundingClientRect().toJSON()", selector, text)
        moves = [{"type": "pointerMove", "x": round(box["x"] + share * box["width"]),
                  "y": round(box["y"] + box["height"] / 2), "duration": 0}
                 for share in (start, end)]
        self._call("/actions", actions=[{"type": "pointer", "id": "mouse", "actions": [
            moves[0], {"type": "pointerDown", "button": 0},
            moves[1], {"type": "pointerUp", "button": 0}]}])

    def press(self, *chords: str) -> None:
        """Presses keys such as "a", "Tab" and "Shift Left", one chord after the other."""
        actions = []
        for chord in chords:
            keys = [KEYS.get(key, key) for key in chord.split()]
            actions += [{"type": "keyDown", "value": key} for key in keys]
            actions += [{"type": "keyUp", "value": key} for key in reversed(keys)]
        self._call("/actions", actions=[{"type": "key", "id": "keyboard", "actions": actions}])

    def resize(self, width: int, height: int) -> None:
        self.devtools("Emulation.setDeviceMetricsOverride", width=width, height=height,
                      deviceScaleFactor=1, mobile=False)

    def prefer(self, scheme: str) -> None:
        """Sets the system's colour scheme: "light" or "dark"."""
        self.devtools("Emulation.setEmulatedMedia",
                      features=[{"name": "prefers-color-scheme", "value": scheme}])

    def screenshot(self) -> bytes:
        """What the window shows, as PNG."""
        return base64.b64decode(self.devtools("Page.captureScreenshot")["data"])

    def messages(self) -> list[str]:
        """What the console got since the last call: errors, and breaches of the page's policy."""
        return [entry["message"] for entry in self._call("/se/log", type="browser")]

    def requests(self) -> list[str]:
        """The addresses that were asked for since the last call."""
        events = [json.loads(entry["message"])["message"]
                  for entry in self._call("/se/log", type="performance")]
        return [event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"]

    def devtools(self, command: str, **parameters: object) -> Any:
        return self._call("/goog/cdp/execute", cmd=command, params=parameters)

    def _call(self, path: str, **body: object) -> Any:
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=DEADLINE)
        try:
            connection.request("POST", self._session + path, json.dumps(body),
                               {"Content-Type": "application/json"})
            response = connection.getresponse()
            value = json.load(response)["value"]
        finally:
            connection.close()
        if response.status != 200:
            raise AssertionError(f"chromedriver, {path}: {value['message']}")
        return value

    def _remove_folder(self) -> bool:
        try:
            self._folder.cleanup()
        except OSError:
            return False
        return True
