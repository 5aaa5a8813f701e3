import pytest
from harness import raw

from .models import MODELS


@pytest.fixture(scope="package", autouse=True)
def _models(stubs):
    for name, model in MODELS.items():
        raw.register(stubs, f"input-{name}", model)


@pytest.fixture
def decode(cli, tmp_path):
    """decode(model, content, *flags) runs the CLI on a file, by default to JSON lines."""

    def run(model, content, *flags, file="data.txt", check=True):
        path = tmp_path / file
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        form = [] if "--format" in flags else ["--format", "jsonl"]
        return cli("decode", f"input-{model}", path, *form, *flags, check=check)

    return run
