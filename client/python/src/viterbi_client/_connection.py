"""The channel, its credentials, and calls that retry and raise Error."""

import ipaddress
import os
import random
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

from . import proto
from ._errors import Error, from_rpc, invalid

File = str | os.PathLike[str]

# Room in a request for all but its observations and constraints.
_ENVELOPE_BYTES = 384
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.lb_policy_name", "round_robin"),
    # gRPC's own retries would keep a copy of each request.
    ("grpc.enable_retries", 0),
    # By default a restarted server may go unnoticed for two minutes, and a vanished one for ever.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Hangs up before the server does, which would make gRPC print a line.
    ("grpc.client_idle_timeout_ms", 300_000),
    # A new client must not inherit another one's wait to reconnect.
    ("grpc.use_local_subchannel_pool", 1),
]


def is_loopback(address: str) -> bool:
    """False for any target that is not plainly on this host."""
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    match = re.fullmatch(r"(?:dns:///)?(?:\[([^\]]+)\]|([^:/]+))(?::\d+)?", address)
    host = (match[1] or match[2]) if match else ""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def checked_token(token: str, address: str, may_leave_host: bool) -> str:
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise invalid("the token must be one word of printable ASCII")
    if not may_leave_host and not is_loopback(address):
        raise invalid(
            f"the token would go to {address} in clear text; pass tls=True, or "
            "allow_cleartext_token=True if the network is trusted"
        )
    return token.strip()


def tls_credentials(ca: File | None, cert: File | None, key: File | None) -> Any:
    if (cert is None) != (key is None):
        raise invalid("mutual TLS needs both tls_cert_file and tls_key_file")
    return grpc.ssl_channel_credentials(_read_pem(ca), _read_pem(key), _read_pem(cert))


def _read_pem(file: File | None) -> bytes | None:
    if file is None:
        return None
    try:
        pem = Path(file).read_bytes()
    except OSError as cause:
        raise invalid(f"cannot read {file}: {cause.strerror}") from None
    # gRPC takes an empty authority file to mean the system's roots.
    if b"-----BEGIN " not in pem:
        raise invalid(f"{file} is not a PEM file")
    return pem


def pauses() -> Iterator[float]:
    """Seconds to wait between tries; jittered, so that clients do not return all at once."""
    pause = 0.05
    while True:
        yield pause * random.uniform(0.75, 1.25)
        pause = min(2 * pause, 1.0)


def deadline_after(timeout: float | None) -> float | None:
    return None if timeout is None else time.monotonic() + timeout


def seconds_until(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - time.monotonic(), 0.0)


class Connection:
    def __init__(
        self,
        address: str,
        credentials: Any,
        token: str | None,
        max_attempts: int,
        resume_timeout: float,
    ) -> None:
        self.address = address
        self._metadata = () if token is None else (("authorization", f"Bearer {token}"),)
        self.resume_timeout = resume_timeout
        self.max_attempts = max_attempts
        self._closed = False
        self._max_message_bytes: int | None = None
        options = [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not is_loopback(address)))]
        self._channel = (
            grpc.insecure_channel(address, options)
            if credentials is None
            else grpc.secure_channel(address, credentials, options)
        )
        self.stubs = proto.Stubs(self._channel)

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def start(self, rpc: Any, request: Any, deadline: float | None) -> Any:
        """One try, which may raise grpc.RpcError."""
        try:
            return rpc(request, timeout=seconds_until(deadline), metadata=self._metadata)
        except ValueError:
            if self._closed:
                raise Error(grpc.StatusCode.CANCELLED, "the client has been closed") from None
            raise

    def call(self, rpc: Any, request: Any, deadline: float | None, *, retry: bool = True) -> Any:
        attempts, waits = self.max_attempts if retry else 1, pauses()
        while True:
            try:
                return self.start(rpc, request, deadline)
            except grpc.RpcError as failure:
                error = from_rpc(failure, self.address)
            # The server may since have been restarted with another limit.
            if error.code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED):
                self._max_message_bytes = None
            attempts, pause = attempts - 1, next(waits)
            out_of_time = deadline is not None and time.monotonic() + pause > deadline
            if not error.retryable or attempts <= 0 or out_of_time:
                raise error
            time.sleep(pause)

    def max_message_bytes(self, deadline: float | None) -> int:
        limit = self._max_message_bytes
        if limit is None:
            reply = self.call(self.stubs.GetLimits, proto.GetLimitsRequest(), deadline)
            limit = self._max_message_bytes = int(reply.max_message_bytes)
        return limit

    def max_payload_bytes(self, deadline: float | None) -> int:
        return max(self.max_message_bytes(deadline) - _ENVELOPE_BYTES, 1)


class ModelReference:
    """The model of one operation. Once pinned, all its calls reach the same content."""

    def __init__(
        self,
        connection: Connection,
        name: str,
        version: int | None,
        digest: str | None,
        deadline: float | None,
    ) -> None:
        self.connection = connection
        self.deadline = deadline
        self.name = name
        self.version = version
        self.digest = digest
        self._description: proto.GetModelResponse | None = None

    def fields(self) -> dict[str, Any]:
        return {"model": self.name, "version": self.version, "digest": self.digest}

    def call(self, rpc: Any, request: Any) -> Any:
        return self.connection.call(rpc, request, self.deadline)

    def get(self, view: Any) -> proto.GetModelResponse:
        request = proto.GetModelRequest(
            name=self.name, version=self.version, digest=self.digest, view=view
        )
        reply: proto.GetModelResponse = self.call(self.connection.stubs.GetModel, request)
        self.digest = reply.info.digest
        return reply

    def describe(self) -> proto.GetModelResponse:
        if self._description is None:
            self._description = self.get(proto.MODEL_VIEW_NAMES)
        return self._description
