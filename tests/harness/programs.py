"""Runs the built programs."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import grpc
from viterbi_client import proto

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TEST_BIN_DIR", ROOT / "build/bin")).resolve()
# Set by scripts/sanitize, under which bounds on memory and CPU time mean nothing.
SANITIZED = "TEST_SANITIZED" in os.environ
Environment = Mapping[str, str] | None


def environment(extra: Environment = None) -> dict[str, str]:
    """This process's variables without the developer's own VITERBI_* settings."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("VITERBI_")}
    return {**inherited, **(extra or {})}


def run(
    program: str, *arguments: object, check: bool = True, env: Environment = None, **options: Any
) -> subprocess.CompletedProcess[Any]:
    """Runs build/bin/PROGRAM to its end. Other keywords go to subprocess.run."""
    options = {"text": True, "timeout": 60, "stdout": subprocess.PIPE, **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stderr", subprocess.PIPE)
    done = subprocess.run([BIN / program, *map(str, arguments)], env=environment(env), **options)
    if check and done.returncode != 0:
        raise AssertionError(f"{program} exited with {done.returncode}: {done.stderr}")
    return done


class Server:
    """A running viterbi-server whose working directory is `folder`.

    It takes a free loopback port and the memory store unless `flags` or `env` choose otherwise.
    """

    def __init__(self, folder: Path, flags: Sequence[object] = (), env: Environment = None) -> None:
        arguments = [str(flag) for flag in flags]
        for name, value in (("listen", "127.0.0.1:0"), ("store", "memory")):
            given = any(argument.split("=")[0] == f"--{name}" for argument in arguments)
            if not given and f"VITERBI_{name.upper()}" not in (env or {}):
                arguments += [f"--{name}", value]
        self.folder = folder
        self._log_path = folder / "server.log"
        self._channels: list[grpc.Channel] = []
        with self._log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [BIN / "viterbi-server", *arguments],
                cwd=folder,
                env=environment(env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            self.address = self.wait_for_log(r"listening on (\S+:\d+)")[1]
        except BaseException:
            self.kill()
            raise
        self.port = int(self.address.rpartition(":")[2])
        self.stubs = proto.Stubs(self.channel())

    @property
    def log(self) -> str:
        return self._log_path.read_text(errors="replace")

    @property
    def metrics_address(self) -> str:
        """Needs `--metrics-listen 127.0.0.1:0`."""
        return self.wait_for_log(r"metrics on (\S+:\d+)")[1]

    def wait_for_log(self, pattern: str, timeout: float = 30) -> re.Match[str]:
        deadline = time.monotonic() + timeout
        while True:
            exited = self.process.poll() is not None
            if match := re.search(pattern, self.log):
                return match
            if exited or time.monotonic() > deadline:
                raise AssertionError(f"the server never logged {pattern!r}:\n{self.log}")
            time.sleep(0.005)

    def channel(
        self,
        credentials: grpc.ChannelCredentials | None = None,
        options: Sequence[tuple[str, int]] = (),
    ) -> grpc.Channel:
        """A connection of its own, which takes replies of any size. Closed with the server."""
        options = [
            *options,
            ("grpc.max_receive_message_length", -1),
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        self._channels.append(
            grpc.secure_channel(self.address, credentials, options)
            if credentials
            else grpc.insecure_channel(self.address, options)
        )
        return self._channels[-1]

    def cli(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[Any]:
        """Runs `viterbi` against this server; see run()."""
        return run("viterbi", "--server", self.address, *arguments, **options)

    def stop(self, timeout: float = 30) -> int:
        """Sends SIGTERM and returns the exit status."""
        self.process.terminate()
        return self.process.wait(timeout)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        """Stops the server if it still runs, and fails if it crashed or leaked."""
        for channel in self._channels:
            channel.close()
        try:
            if self.process.poll() is None:
                # The second signal skips all waiting.
                self.process.send_signal(signal.SIGINT)
                assert self.stop(timeout=60) == 0, f"the server did not stop cleanly:\n{self.log}"
        finally:
            self.kill()
        crashed = self.process.returncode < 0 and self.process.returncode != -signal.SIGKILL
        assert not crashed, f"the server died of signal {-self.process.returncode}:\n{self.log}"
        assert not re.search(r"leaked_bytes\W+[1-9]", self.log), self.log
