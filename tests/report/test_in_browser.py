"""The page as Chromium lays it out: on A4, and on a phone."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

import reference
from cle_fft import batch

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not all(map(shutil.which, ("chromium", "pdftotext", "pdftoppm"))),
        reason="chromium or poppler-utils is missing; scripts/install_test_tools.sh installs them",
    ),
]
NAMES = [f"2024-05-01_a_long_name_for_cell_{n}.npy" for n in range(6)]
# The page runs no script, so one around it measures it.
PHONE = """<iframe src="out.html" style="width:360px;height:640px;border:0"></iframe><script>
onload = () => {
  const page = frames[0].document, boxes = name => [...page.querySelectorAll(name)].map(
    element => element.getBoundingClientRect());
  const root = page.documentElement;
  document.body.textContent = JSON.stringify({
    overflow: root.scrollWidth - root.clientWidth, cells: boxes("tbody td"), images: boxes("img")});
};
</script>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("browser"), np.random.default_rng(0)
    psf = reference.gaussian(1.2, (5, 7, 7))
    (folder / "in").mkdir()
    scene = np.kron(random.random((6, 6, 6)), np.full((4, 4, 4), 400.0))
    for name in NAMES:
        np.save(folder / "in" / name, random.poisson(reference.convolve(scene, psf, "nearest")))
    (folder / "in" / "cut.tif").write_text("no image")
    options = {"psf": psf, "iterations": 3, "axes": "ZYX", "report": folder / "out.html"}
    batch.deconvolve(folder / "in", folder / "results", **options)
    return folder


def output_of(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def chromium(folder, *arguments):
    flags = ["--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={folder}/profile"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    # It does not start as root otherwise.
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    return output_of(folder, "chromium", *flags, *arguments)


def test_on_a4_a_name_stays_with_its_pictures(folder):
    page = (folder / "out.html").read_text("utf-8").replace("</style>", "@page{size:A4}</style>")
    (folder / "a4.html").write_text(page, "utf-8")
    chromium(folder, "--no-pdf-header-footer", "--print-to-pdf=a4.pdf", "a4.html")
    sheets = output_of(folder, "pdftotext", "-layout", "a4.pdf", "-").split("\f")[:-1]
    assert len(sheets) <= 1 + len(NAMES) / 2
    seen = []
    for sheet in sheets:
        headings = re.findall(r"^ *(\S+\.npy) +[A-Z]\w+ *$", sheet, re.MULTILINE)
        assert headings == re.findall(r"Channel 0 of (\S+)", sheet)
        assert len(headings) == len(re.findall("Before +After", sheet)) == sheet.count("Sampling")
        seen += headings
    assert sorted(seen) == NAMES

    # Whether or not backgrounds are printed, the word is dark.
    words = output_of(folder, "pdftotext", "-l", "1", "-bbox", "a4.pdf", "-")
    box = re.search(r'xMin="(\S+)" yMin="(\S+)" xMax="(\S+)" yMax="(\S+)">Failed<', words)
    output_of(folder, "pdftoppm", "-singlefile", "-r", "144", "-gray", "a4.pdf", "first")
    greys = np.array(Image.open(folder / "first.pgm").crop([2 * float(n) for n in box.groups()]))
    assert np.quantile(greys, 0.1) < 70 < 200 < np.quantile(greys, 0.7)


def test_on_a_phone_the_rows_stack(folder):
    (folder / "phone.html").write_text(PHONE)
    dom = chromium(folder, "--allow-file-access-from-files", "--dump-dom", "phone.html")
    seen = json.loads(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1])
    assert seen["overflow"] == 0
    assert len(seen["cells"]) == 3 * (len(NAMES) + 1)
    assert all(cell["width"] > 300 for cell in seen["cells"])
    assert min(image["width"] for image in seen["images"]) > 120
