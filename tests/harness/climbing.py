"""Checks that the budget counts all that a model's registration and retrieval really take."""

from collections.abc import Callable

import grpc
from viterbi_client import proto

from harness import raw, sized
from harness.caps import DEADLINE, MIB, capped, cost
from harness.programs import Server

# The program's own code, as it is first run, and the store's cache.
UNCOUNTED_BYTES = 6 * MIB


def _fits(rpc: Callable[..., object], request: object) -> bool:
    try:
        rpc(request, timeout=DEADLINE)
    except grpc.RpcError as refusal:
        error = raw.details(refusal)
        assert "--max-memory" in error.message
        assert not error.retryable, error.message
        return False
    return True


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
    print("CLIMB", form, as_file, numbers, round(used.peak_bytes / budget, 2))
    assert numbers > first, "even the first model was refused"
    used.assert_within(budget + UNCOUNTED_BYTES)
