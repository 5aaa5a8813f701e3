"""The manual's blocks that need more time or tools than an ordinary test run has."""

import subprocess
import sys

import pytest
import tomllib
from harness.programs import ROOT
from manual.blocks import PAGES
from manual.rules import steps_of
from manual.session import run_session


@pytest.fixture(scope="module")
def offline_pip(tmp_path_factory):
    """A session has no network, so what pip will ask for is fetched first."""
    wheels = tmp_path_factory.mktemp("wheels")
    package = tomllib.loads((ROOT / "client/python/pyproject.toml").read_text())
    needs = package["build-system"]["requires"] + package["project"]["dependencies"]
    subprocess.run([sys.executable, "-m", "pip", "download", "-qd", wheels, *needs], check=True)
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}


@pytest.mark.parametrize("page", [page for page in PAGES if steps_of(page, slow=True)])
def test_the_slow_blocks_run_as_written(page, offline_pip, postgres, tmp_path):
    run_session(steps_of(page, slow=True), tmp_path, {"POSTGRES_URL": postgres.url, **offline_pip})
