"""Run the commands of the tutorials, and put what they print and draw into their pages. The report needs Chromium."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.support import ROOT, SAMPLES, browser_page

TUTORIALS = ROOT / "docs" / "walkthrough.md", ROOT / "docs" / "papers.md"
BLOCK = re.compile(r"(```sh\n(.*?)```\n)(?:\n```text\n(.*?)```\n)?", re.DOTALL)
"""Commands, followed by what they print if the page shows that."""
SOME_SECTIONS = """
body { padding-block: 0 1rem; }
body > :not(#calibration, #thresholds, #features, #effects), #thresholds > :is(p, table), .forest tr:nth-child(n + 7),
#effects figure:nth-child(n + 3) { display: none; }
"""


def printed_by(commands):
    """Without the lines of progress, which depend on the machine."""
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", commands], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout.decode()
    return re.sub(r"(?m)^\[\d+:.*\n", "", done.stdout.decode())


def rerun(block):
    printed = printed_by(block[2])
    return block[1] + f"\n```text\n{printed}```\n" * (block[3] is not None)


def photograph_report():
    with browser_page() as page:
        page.set_viewport_size({"width": 860, "height": 1_250})
        page.goto(Path("report.html").resolve().as_uri())
        page.screenshot(path="report.png")
        page.add_style_tag(content=SOME_SECTIONS)
        page.screenshot(path="report_detail.png", full_page=True)


if __name__ == "__main__":
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for tutorial in TUTORIALS:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            Path("sample_data").symlink_to(SAMPLES)
            tutorial.write_text(BLOCK.sub(rerun, tutorial.read_text()))
            if Path("report.html").exists():
                photograph_report()
            for picture in Path().glob("*.png"):
                shutil.copy(picture, ROOT / "docs" / "images")
