"""Checks that the budget counts all that a model's registration and retrieval really take."""

import time
from collections.abc import Callable

import grpc
from viterbi_client import proto

from harness import raw, sized
from harness.caps import DEADLINE, MIB, capped, cost
from harness.programs import Server

# The program's own code, as it is first run, and the store's and gRPC's buffers.
UNCOUNTED_BYTES = 10 * MIB


def _fits(rpc: Callable[..., object], request: object) -> bool:
    """An earlier call may hold its memory a moment longer, but "try again" must come true."""
    deadline = time.monotonic() + DEADLINE
    while True:
        try:
            rpc(request, timeout=DEADLINE)
            return True
        except grpc.RpcError as refusal:
            error = raw.details(refusal)
        assert "--max-memory" in error.message
        if not error.retryable:
            return False
        assert time.monotonic() < deadline, error.message
        time.sleep(0.1)


def assert_registering_keeps_to_the_budget(
    start_server: Callable[..., Server], form: str, budget: int, as_file: bool = False
) -> None:
    """Registers and reads back ever larger models of `form`, until one is refused."""
    flags = ["--max-memory", budget, "--max-states", budget, "--store", "models.db"]
    server = capped(start_server(*flags), budget)
    stubs = server.stubs
    first = numbers = budget // 256
    with cost(server) as used:
        while _fits(
            stubs.RegisterModel, sized.registration("m", sized.MODELS[form](numbers), as_file)
        ):
            for view in "MESSAGE", "FILE", "NAMES":
                _fits(stubs.GetModel, proto.GetModelRequest(name="m", view=f"MODEL_VIEW_{view}"))
            stubs.DeleteModel(proto.DeleteModelRequest(name="m"))
            numbers = numbers * 5 // 4
    assert numbers > first, "even the first model was refused"
    used.assert_within(budget + UNCOUNTED_BYTES)
