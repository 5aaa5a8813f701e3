"""Compiles the service's protos into the package whenever a wheel is built."""

import shutil
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileProtos(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # An sdist carries its own copy; a checkout has them at the top.
        protos = root / "proto" if (root / "proto").is_dir() else root.parents[1] / "proto"
        out = root / "src/viterbi_client/proto/generated"
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()

        with tempfile.TemporaryDirectory() as scratch:
            arguments = [
                "protoc",
                f"--proto_path={protos}",
                f"--proto_path={files('grpc_tools') / '_proto'}",
                f"--descriptor_set_out={out / 'descriptors.binpb'}",
                "--include_imports",
                f"--pyi_out={scratch}",
                *sorted(str(path) for path in protos.glob("viterbi/v1/*.proto")),
            ]
            if protoc.main(arguments) != 0:
                raise RuntimeError(f"protoc could not compile {protos}")
            stubs = sorted(Path(scratch).rglob("*.pyi"))
            for stub in stubs:
                (out / stub.name).write_text(
                    stub.read_text().replace("from viterbi.v1 ", "from . ")
                )
        (out / "__init__.pyi").write_text("".join(f"from .{s.stem} import *\n" for s in stubs))
