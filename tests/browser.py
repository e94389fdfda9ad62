"""Pages as Chromium lays them out."""

import html
import json
import os
import re
import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import pytest

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
_FLAGS = [
    "headless",
    "disable-gpu",
    "disable-quic",
    "no-first-run",
    "disable-background-networking",
    "disable-component-update",
    "disable-sync",
    "dump-dom",
]
_MEASURE = """<script>
const box = each => {
  const {left, top, right, bottom} = each.getBoundingClientRect();
  return {text: each.textContent, box: [left, top, right, bottom]};
};
document.body.textContent = JSON.stringify([...document.querySelectorAll("svg")].map(svg => ({
  title: svg.getAttribute("aria-label"),
  frame: box(svg).box,
  labels: [...svg.querySelectorAll("text")].map(box),
})));
</script>"""


def rendered(path):
    """Return a page's HTML once it has loaded."""
    flags = [*_FLAGS, f"user-data-dir={Path('profile').resolve()}"]
    flags += ["no-sandbox"] if os.geteuid() == 0 else []
    command = ["chromium", *(f"--{flag}" for flag in flags), Path(path).resolve().as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout


def laid_out(path):
    """Return the boxes of each figure and its labels, from a copy that may run a script."""
    page = re.sub("<meta http-equiv.*", "", Path(path).read_text(), count=1)
    Path("measured.html").write_text(page.replace("</body>", f"{_MEASURE}</body>"))
    return json.loads(html.unescape(re.search("<body>(.*)", rendered("measured.html"))[1]))


def collisions(figure):
    """List a figure's pairs of labels that overlap, and the labels that its frame cuts off."""
    labels = [(each["text"], *each["box"]) for each in figure["labels"]]
    left, top, right, bottom = figure["frame"]
    return [
        (a[0], b[0])
        for a, b in combinations(labels, 2)
        if a[1] < b[3] and b[1] < a[3] and a[2] < b[4] and b[2] < a[4]
    ] + [a[0] for a in labels if a[1] < left or a[2] < top or a[3] > right or a[4] > bottom]
