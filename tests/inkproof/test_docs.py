"""The manual agrees with the code."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.docs import ROOT, read_code_blocks

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def test_the_reference_pages_are_up_to_date(tmp_path):
    subprocess.run([sys.executable, "-m", "docs.generate", tmp_path], cwd=ROOT, check=True)
    generated, committed = (
        {file.name: file.read_text() for file in directory.iterdir()}
        for directory in (tmp_path, ROOT / "docs/reference")
    )
    assert generated == committed, "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves_to_a_page_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            }


@pytest.mark.parametrize(
    ("page", "block_count", "expected_words"),
    [("README.md", 1, ["genuine"]), ("docs/python.md", 3, ["genuine", "forged", "The", "starter"])],
)
def test_the_python_examples_run(tmp_path, page, block_count, expected_words):
    code = "".join(read_code_blocks(page, "python")[:block_count])
    env = {"INKPROOF_HOME": str(tmp_path)}
    stdout = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=os.environ | env)
    assert [line.split()[0] for line in stdout.decode().splitlines()] == expected_words
