"""A program that follows the manual of an earlier release keeps working.

Each folder holds that manual's code blocks, with what they printed. Never edit one to pass a test,
unless CHANGELOG.md gives users the upgrade step.
"""

import pytest
from harness.programs import ROOT
from manual.blocks import read_blocks
from manual.rules import Rule
from manual.session import run_session

PAGES = sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("tests/release/*/*.md"))


@pytest.mark.parametrize("page", PAGES)
def test_a_releases_examples_still_run_and_print_the_same(page, tmp_path):
    blocks = read_blocks(page)
    assert blocks
    run_session([(block, Rule()) for block in blocks], tmp_path)
