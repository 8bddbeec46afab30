"""Run the commands of docs/walkthrough.md, and put what they print and draw into it. This needs Chromium."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import ROOT, SAMPLES, browser_page

PAGE, IMAGES = ROOT / "docs" / "walkthrough.md", ROOT / "docs" / "images"
SOME_SECTIONS = """
body { padding-block: 0 1rem; }
body > :not(#calibration, #thresholds, #features, #effects), #thresholds > :is(p, table), .forest tr:nth-child(n + 7),
#effects figure:nth-child(n + 3) { display: none; }
"""


def rerun(block):
    """A block of commands, followed by what they print if the page shows that."""
    printed = subprocess.check_output(["bash", "-eo", "pipefail", "-c", block[2]], stderr=subprocess.STDOUT, text=True)
    printed = re.sub(r"(?m)^\[\d+:.*\n", "", printed)  # Lines of progress depend on the machine.
    return block[1] + f"\n```text\n{printed}```\n" * bool(block[3])


if __name__ == "__main__":
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("sample_data").symlink_to(SAMPLES)
        PAGE.write_text(re.sub(r"(```sh\n(.*?)```\n)(\n```text\n.*?```\n)?", rerun, PAGE.read_text(), flags=re.DOTALL))
        with browser_page() as page:
            page.set_viewport_size({"width": 860, "height": 1_250})
            page.goto(Path("report.html").resolve().as_uri())
            page.screenshot(path="report.png")
            page.add_style_tag(content=SOME_SECTIONS)
            page.screenshot(path="report_detail.png", full_page=True)
        for picture in Path().glob("*.png"):
            shutil.copy(picture, IMAGES)
