"""Headless Chromium, from PATH."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.programs import program

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
REMOTE_NAME = "watch.test"
"""It leads to loopback, yet the browser and the daemon treat it as another machine."""
FLAGS += ["--no-proxy-server", f"--host-resolver-rules=MAP {REMOTE_NAME} 127.0.0.1"]


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()
