"""Headless Chromium, for the page's tests and its picture in the README.

python tests/browsing.py    remakes docs/figures/page.webp
"""

import io
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from PIL import Image
from playwright.sync_api import sync_playwright

from support import ASTRONAUT, ROOT, serving

CHROMIUM = shutil.which("chromium")


@contextmanager
def chromium(*flags):
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", *flags]
        with playwright.chromium.launch(executable_path=CHROMIUM, args=flags) as browser:
            yield browser


def make_figure(path=ROOT / "docs/figures/page.webp"):
    usual = "localhost:8000"  # for the curl command to show, whichever port is free
    with (
        serving() as server,
        chromium(f"--host-resolver-rules=MAP {usual} {urlsplit(server.url).netloc}") as browser,
    ):
        page = browser.new_page(viewport={"width": 1300, "height": 760}, device_scale_factor=1.5)
        page.goto(f"http://{usual}")
        page.set_input_files("#file", ASTRONAUT)
        page.wait_for_selector("#overlay .chosen")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.open(io.BytesIO(page.screenshot())).save(path, quality=82, method=6)


if __name__ == "__main__":
    make_figure()
