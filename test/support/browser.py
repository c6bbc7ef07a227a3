"""Controls headless Chromium through the DevTools protocol over pipes. Opens no TCP port."""

import json
import os
import select
import shutil
import subprocess
from pathlib import Path

TIMEOUT_SECONDS = 120

# Chromium reads commands from descriptor 3 and writes responses to descriptor 4.
LAUNCH = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null'
OPTIONS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--hide-scrollbars",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Browser:
    def __init__(self, profile):
        program = shutil.which("chromium")
        assert program, "Chromium is missing: run `make setup test-html`"
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # required for root
        command = [program, *OPTIONS, *as_root, f"--user-data-dir={profile}", "about:blank"]
        self.process = subprocess.Popen(
            ["sh", "-c", LAUNCH, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self.unread, self.events, self.last_id, self.session = b"", [], 0, {}
        target = self.call_method("Target.createTarget", url="about:blank")
        self.session = self.call_method("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call_method(f"{domain}.enable")
        self.resize(1200, 900)

    def close(self):
        """Chromium exits when its command pipe is closed."""
        self.process.stdin.close()
        self.process.stdout.close()
        self.process.wait(TIMEOUT_SECONDS)

    def receive_message(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)[0], (
                "no response from Chromium"
            )
            chunk = self.process.stdout.read(1 << 20)
            assert chunk, "Chromium closed its pipe"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call_method(self, method, **params):
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (response := self.receive_message()).get("id") != self.last_id:
            pass
        assert "error" not in response, response
        return response["result"]

    def get_events(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def resize(self, width, height):
        size = {"width": width, "height": height}
        self.call_method(
            "Emulation.setDeviceMetricsOverride", **size, deviceScaleFactor=1, mobile=False
        )

    def open(self, path):
        self.events.clear()
        self.call_method("Page.navigate", url=Path(path).resolve().as_uri())
        while not self.get_events("Page.loadEventFired"):
            self.receive_message()
        self.assert_no_errors()
        return self

    def assert_no_errors(self):
        """Asserts no exception, no console message and no request other than the page."""
        assert not self.get_events(
            "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"
        )
        assert len(self.get_events("Network.requestWillBeSent")) == 1

    def evaluate(self, expression):
        response = self.call_method(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in response, response
        return response["result"].get("value")

    def map_elements(self, selector, expression):
        """Evaluates `expression` for every element `e` that matches `selector`."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.map((e) => {expression})")

    def get_texts(self, selector):
        return self.map_elements(selector, "e.textContent")

    def get_text(self, selector):
        (text,) = self.get_texts(selector)
        return text

    def get_pixels(self, selector):
        """Returns the height, width and RGBA bytes of each canvas."""
        data = "e.getContext('2d').getImageData(0, 0, e.width, e.height).data"
        return self.map_elements(selector, f"[e.height, e.width, [...{data}]]")

    def move_mouse(self, selector, index=0, across=0.5, down=0.5):
        """Moves the pointer to a relative position in an element."""
        box = self.evaluate(
            f"(e => (e.scrollIntoView({{block: 'center'}}), e.getBoundingClientRect().toJSON()))"
            f"(document.querySelectorAll({json.dumps(selector)})[{index}])"
        )
        position = {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}
        self.call_method("Input.dispatchMouseEvent", type="mouseMoved", **position)
        return position

    def click(self, selector, index=0, **offsets):
        position = self.move_mouse(selector, index, **offsets)
        for kind in ("mousePressed", "mouseReleased"):
            self.call_method(
                "Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **position
            )
        self.assert_no_errors()

    def type_text(self, selector, text):
        self.map_elements(selector, "(e.focus(), e.select())")
        self.call_method("Input.insertText", text=text)
        self.assert_no_errors()

    def press_key(self, key):
        for kind in ("keyDown", "keyUp"):
            self.call_method("Input.dispatchKeyEvent", type=kind, key=key)
        self.assert_no_errors()
