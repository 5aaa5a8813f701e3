"""A loopback relay for HTTP/2 that can break or hold a connection at any byte of any message."""

import asyncio
import threading
from collections.abc import Coroutine, Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from .paced_call import PREFIX, reset_on_close

Direction = Literal["requests", "replies"]
Action = Literal["close", "reset", "hold"]

_PREFACE_BYTES = 24
_FRAME_HEADER_BYTES = 9
_DATA_FRAME = 0


class Point(NamedTuple):
    """A place in one connection's messages, laid end to end."""

    direction: Direction
    offset: int


class Relay:
    """Forwards connections from `address` to `port`, which may be changed.

    The first `times` connections to reach `point` meet `action` there.
    """

    def __init__(
        self, port: int, point: Point | None = None, action: Action = "reset", times: int = 1
    ) -> None:
        self.port = port
        self.hits = 0
        self._point, self._action, self._times = point, action, times
        self._messages: dict[Direction, bytearray] = {}
        self._released = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._listener = self._run(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"

    def points(self) -> Iterator[Point]:
        """The middle and the end of each message of the latest connection."""
        for direction, data in self._messages.items():
            start = 0
            while start < len(data):
                end = start + PREFIX.size + PREFIX.unpack_from(data, start)[1]
                yield from (Point(direction, (start + end) // 2), Point(direction, end))
                start = end

    def release(self) -> None:
        self._loop.call_soon_threadsafe(self._released.set)

    def close(self) -> None:
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _stop(self) -> None:
        self._listener.close()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others)

    async def _serve(
        self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter
    ) -> None:
        ends, forwarders = [to_client], ()
        with suppress(OSError, EOFError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)
            ends.append(to_server)
            to_server.write(await from_client.readexactly(_PREFACE_BYTES))
            forwarders = (
                asyncio.create_task(self._forward("requests", from_client, to_server)),
                asyncio.create_task(self._forward("replies", from_server, to_client)),
            )
            await asyncio.wait(forwarders, return_when=asyncio.FIRST_COMPLETED)
        for forwarder in forwarders:
            forwarder.cancel()
        for end in ends:
            if self._action == "reset" and not end.is_closing():
                reset_on_close(end.get_extra_info("socket"))
            end.transport.abort()

    async def _forward(
        self, direction: Direction, source: asyncio.StreamReader, sink: asyncio.StreamWriter
    ) -> None:
        messages = self._messages[direction] = bytearray()
        with suppress(OSError, EOFError):
            while True:
                frame = await source.readexactly(_FRAME_HEADER_BYTES)
                frame += await source.readexactly(int.from_bytes(frame[:3], "big"))
                if frame[3] == _DATA_FRAME:
                    start = len(messages)
                    messages += frame[_FRAME_HEADER_BYTES:]
                    if self._is_hit(direction, start, len(messages)):
                        cut = _FRAME_HEADER_BYTES + self._point.offset - start
                        sink.write(frame[:cut])
                        frame = frame[cut:]
                        self.hits += 1
                        if self._action != "hold":
                            return
                        await self._released.wait()
                sink.write(frame)
                await sink.drain()

    def _is_hit(self, direction: Direction, start: int, end: int) -> bool:
        if self._point is None or self.hits == self._times:
            return False
        return direction == self._point.direction and start < self._point.offset <= end
