"""Drives a real Chromium through chromedriver, or a real Firefox through its own Marionette
protocol. Both listen on loopback only, and neither browser can reach a network."""

from __future__ import annotations

import base64
import http.client
import json
import os
import re
import signal
import socket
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
    """Chromium. Use as `with Browser() as browser:`. Elements are named by CSS selectors."""

    TOOLS: tuple[str, ...] = ("chromedriver", "chromium")

    def __init__(self) -> None:
        for tool in self.TOOLS:
            paths.tool(tool)
        self._folder = tempfile.TemporaryDirectory(prefix="tally-browser-")
        self._log = Path(self._folder.name, "driver.log")
        command, env = self._prepare(Path(self._folder.name))
        places = dict.fromkeys(("HOME", "TMPDIR"), self._folder.name)
        with self._log.open("w") as output:
            self._driver = subprocess.Popen(command, stdout=output, stderr=output,
                                            env=environment(None, env={**places, **env}),
                                            start_new_session=True)
        try:
            self._connect()
            self.resize(1280, 900)
        except BaseException:
            self.close()
            raise

    def _prepare(self, folder: Path) -> tuple[list[str], dict[str, str]]:
        """The command to start, and its variables."""
        return [str(paths.tool("chromedriver")), "--port=0"], {}

    def _connect(self) -> None:
        started = wait_until(
            lambda: re.search(r"successfully on port (\d+)", self._log.read_text()),
            "chromedriver to listen")
        self._port, self._session = int(started[1]), "/session"
        self._session += "/" + self._call("", capabilities={"alwaysMatch": {
            "goog:chromeOptions": {"binary": str(paths.tool("chromium")), "args": _FLAGS},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
            "timeouts": {"script": int(DEADLINE * 1000)}}})["sessionId"]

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
        # The driver can answer while a large page still loads.
        wait_until(lambda: bool(self.script(
            "return location.protocol == 'file:' && document.readyState == 'complete'")))

    def reload(self) -> None:
        self._call("/refresh")

    def go(self, address: str) -> None:
        self._call("/url", url=address)

    def back(self) -> None:
        self._call("/back")

    def print(self) -> bytes:
        """The page as PDF."""
        return base64.b64decode(self._call("/print"))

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


# No name resolves, and everything that Firefox would fetch by itself is switched off.
_PREFERENCES = {
    "marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0,
    "network.trr.mode": 5, "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False, "network.prefetch-next": False,
    "network.http.speculative-parallel-limit": 0, "dom.push.connection.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1", "browser.region.network.url": "",
    "app.normandy.enabled": False, "app.update.disabledForTesting": True,
    "extensions.update.enabled": False, "extensions.getAddons.cache.enabled": False,
    "extensions.systemAddon.update.enabled": False, "media.gmp-manager.updateEnabled": False,
    "browser.safebrowsing.malware.enabled": False, "browser.safebrowsing.phishing.enabled": False,
    "browser.safebrowsing.update.enabled": False, "browser.search.update": False,
    "datareporting.policy.dataSubmissionEnabled": False, "toolkit.telemetry.enabled": False,
    "datareporting.healthreport.uploadEnabled": False, "datareporting.usage.uploadEnabled": False,
    "browser.newtabpage.enabled": False, "browser.startup.page": 0,
    "browser.aboutwelcome.enabled": False, "dom.ipc.processPrelaunch.enabled": False,
    # Back then loads the page again, which is when a browser refills controls by itself.
    "browser.sessionhistory.max_total_viewers": 0,
}

_MARIONETTE_COMMANDS = {"/url": "Navigate", "/refresh": "Refresh", "/back": "Back",
                        "/print": "Print", "/execute/sync": "ExecuteScript",
                        "/actions": "PerformActions"}


class Firefox(Browser):
    """All of Browser but `prefer` and `devtools`. Its window is never narrower than about 500."""

    TOOLS = ("firefox-esr",)

    def _prepare(self, folder: Path) -> tuple[list[str], dict[str, str]]:
        (folder / "user.js").write_text("".join(f'user_pref("{name}", {json.dumps(value)});\n'
                                                for name, value in _PREFERENCES.items()))
        # The second flag lets us read the console. The variable forbids all but loopback.
        return ([str(paths.tool("firefox-esr")), "--marionette", "--remote-allow-system-access",
                 "--headless", "--no-remote", "--profile", str(folder)],
                {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"})

    def _connect(self) -> None:
        def port() -> str:
            assert self._driver.poll() is None, self._log.read_text()
            note = Path(self._folder.name, "MarionetteActivePort")
            return note.read_text() if note.exists() else ""

        address = ("127.0.0.1", int(wait_until(port, "Firefox to listen")))
        with socket.create_connection(address, DEADLINE) as connection:
            self._stream = connection.makefile("rwb")
        self._receive()
        self._send("WebDriver:NewSession", timeouts={"script": int(DEADLINE * 1000)})

    def close(self) -> None:
        super().close()
        if hasattr(self, "_stream"):
            self._stream.close()

    def resize(self, width: int, height: int) -> None:
        self._send("WebDriver:SetWindowRect", width=width, height=height)

    def screenshot(self) -> bytes:
        return base64.b64decode(self._send("WebDriver:TakeScreenshot", full=False))

    def messages(self) -> list[str]:
        self._send("Marionette:SetContext", value="chrome")
        try:
            messages: list[str] = self.script(
                "const all = Services.console.getMessageArray(); Services.console.reset();"
                "return all.filter(entry => entry instanceof Ci.nsIScriptError && !entry.flags &&"
                " entry.sourceName.startsWith('file:')).map(entry => entry.message)")
        finally:
            self._send("Marionette:SetContext", value="content")
        return messages

    def requests(self) -> list[str]:
        """The addresses that the present page has asked for."""
        names: list[str] = self.script(
            "return performance.getEntriesByType('resource').map(entry => entry.name)")
        return names

    def _call(self, path: str, **body: object) -> Any:
        return self._send(f"WebDriver:{_MARIONETTE_COMMANDS[path]}", **body)

    def _send(self, command: str, **parameters: object) -> Any:
        """A message is its length, a colon, and JSON."""
        message = json.dumps([0, 1, command, parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        if error:
            raise AssertionError(f"Firefox, {command}: {error['message']}")
        return result.get("value") if isinstance(result, dict) else result

    def _receive(self) -> Any:
        length = b""
        while (byte := self._stream.read(1)) != b":":
            assert byte, f"Firefox hung up:\n{self._log.read_text()}"
            length += byte
        return json.loads(self._stream.read(int(length)))
