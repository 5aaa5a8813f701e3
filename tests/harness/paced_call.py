"""A gRPC call at the level of HTTP/2, which can stop after any byte in either direction."""

import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import grpc
from h2 import events
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import StreamClosedError
from h2.settings import SettingCodes, Settings

PREFIX = struct.Struct(">?I")
_STREAM = 1
_WIDE_WINDOW = 2**30
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def framed(message: bytes) -> bytes:
    return PREFIX.pack(False, len(message)) + message


def reset_on_close(connection: socket.socket) -> None:
    """As the kernel does for a process that dies with input unread."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class CallEnded(Exception):
    """The server ended the call, or the connection, while more was expected of it."""


class _Connection(H2Connection):
    def _receive_goaway_frame(self, frame: object) -> tuple[list[Any], list[Any]]:
        """h2 would refuse all later frames, though a call that is under way may go on."""
        return [], []


class PacedCall:
    """One call on a connection of its own.

    Its flow-control window holds only the bytes that `receive` has asked for, so the server cannot
    run ahead. Unlike gRPC's clients it does nothing by itself, not even at its deadline.
    """

    def __init__(self, port: int, method: str, timeout: float | None = None) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input_ended = False
        self.code: grpc.StatusCode | None = None
        self._ended = False
        self._received = bytearray()
        self._unanswered_pings = 0
        self._http = _Connection()
        self._http.local_settings = Settings(initial_values={SettingCodes.INITIAL_WINDOW_SIZE: 0})
        self._http.initiate_connection()
        self._http.increment_flow_control_window(_WIDE_WINDOW)
        headers = {":method": "POST", ":scheme": "http", ":authority": "test", ":path": method}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        if timeout is not None:
            headers["grpc-timeout"] = f"{round(1000 * timeout)}m"
        self._http.send_headers(_STREAM, list(headers.items()))
        self._flush()

    def send(self, data: bytes) -> None:
        while data:
            self._wait_for(lambda: not self._ended and self._room())
            size = self._room()
            self._http.send_data(_STREAM, data[:size])
            data = data[size:]
            self._flush()

    def end_input(self) -> None:
        self._wait_for(lambda: not self._ended)
        self._http.end_stream(_STREAM)
        self._flush()
        self.input_ended = True

    def receive(self, size: int) -> bytes:
        self.allow(size)
        self._wait_for(lambda: len(self._received) >= size)
        data = bytes(self._received[:size])
        del self._received[:size]
        return data

    def allow(self, size: int = _WIDE_WINDOW) -> None:
        """Lets the server send `size` more bytes, without reading them from the socket."""
        if size and not self._ended:
            self._http.increment_flow_control_window(size, _STREAM)
            self._flush()

    def wait_until_delivered(self) -> None:
        """Until the server's transport has read all that was sent."""
        self._http.ping(bytes(8))
        self._unanswered_pings += 1
        self._flush()
        self._wait_for(lambda: not self._unanswered_pings)

    def wait_for_end(self) -> grpc.StatusCode | None:
        """The call's status, or None if it was cut off without one."""
        self._wait_for(lambda: self._ended)
        return self.code

    def cancel(self) -> None:
        self._http.reset_stream(_STREAM, ErrorCodes.CANCEL)
        self._flush()

    def close(self) -> None:
        self.socket.close()

    def reset(self) -> None:
        reset_on_close(self.socket)
        self.close()

    def _room(self) -> int:
        return min(
            self._http.local_flow_control_window(_STREAM), self._http.max_outbound_frame_size
        )

    def _flush(self) -> None:
        # The next read finds out that the server has gone.
        with suppress(ConnectionError):
            self.socket.sendall(self._http.data_to_send())

    def _wait_for(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self._ended:
                raise CallEnded(self.code)
            self._read()

    def _read(self) -> None:
        data = b""
        with suppress(ConnectionError):
            data = self.socket.recv(1 << 20)
        self._ended = not data
        try:
            news = self._http.receive_data(data)
        except StreamClosedError:
            # gRPC sends trailers twice if the deadline passes while it writes the first.
            news, self._ended = [], True
        for event in news:
            match event:
                case events.DataReceived():
                    self._received += event.data
                case events.PingAckReceived():
                    self._unanswered_pings -= 1
                case events.ResponseReceived() | events.TrailersReceived():
                    if status := dict(event.headers).get(b"grpc-status"):
                        self.code = _CODES[int(status)]
                case events.StreamEnded() | events.StreamReset():
                    self._ended = True
        self._flush()
