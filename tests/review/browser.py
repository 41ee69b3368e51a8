"""A review server and a real Chromium, both on this computer alone."""

import shutil
import threading
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from skysift.review.server import open_server

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
LAPTOP = {"width": 1366, "height": 768}
# No name resolves, so not even a request that slipped past a test could leave this computer.
_FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
_FLAGS += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def serving(folder, model="starter", sources=None):
    """The address of a server in a thread."""
    with open_server(folder, 0, model, sources) as (server, listener):
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def chromium():
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()
