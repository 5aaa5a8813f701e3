"""Throwaway TLS certificates."""

import subprocess
from pathlib import Path

import grpc


class Certificates:
    """A new authority, with a certificate for a loopback server and one for a client."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.ca, authority_key = self._make(f"ca-{folder.name}")
        signed = ["-CA", self.ca, "-CAkey", authority_key]
        signed += ["-addext", "basicConstraints=critical,CA:FALSE"]
        self.server_cert, self.server_key = self._make(
            "server", *signed, "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1"
        )
        self.client_cert, self.client_key = self._make("client", *signed)

    def credentials(self, mutual: bool = False) -> grpc.ChannelCredentials:
        files = [self.ca, self.client_key, self.client_cert] if mutual else [self.ca]
        return grpc.ssl_channel_credentials(*(file.read_bytes() for file in files))

    def _make(self, name: str, *extra: str | Path) -> tuple[Path, Path]:
        certificate, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        command = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        subprocess.run(
            [*command.split(), "-subj", f"/CN={name}", "-out", certificate, "-keyout", key, *extra],
            check=True,
            capture_output=True,
        )
        return certificate, key
