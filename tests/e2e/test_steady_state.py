"""A server that has been busy for long is as good as a new one."""

import time
from contextlib import ExitStack, closing

import grpc
import numpy as np
import pytest
from harness import raw
from harness.conversations import DECODE
from harness.models import STICKY
from harness.paced_call import PacedCall, framed
from harness.programs import SANITIZED
from harness.serving import METRICS, metrics, wait_until, with_sticky
from viterbi_client import proto

MIB = 2**20
pytestmark = pytest.mark.skipif(SANITIZED, reason="resident memory is mostly the sanitizer's")


def test_what_many_threads_have_freed_goes_back_to_the_system(start_server):
    budget = 256 * MIB
    server = with_sticky(start_server("--max-memory", budget, "--workers", 32, *METRICS))
    at_start = metrics(server)["process_resident_memory_bytes"]
    steps = raw.values(np.zeros(75_000, np.uint8))
    request = proto.DecodeRequest(model="sticky", observations=steps, options={"filtered": True})
    for _ in range(4):
        for call in [server.stubs.Decode.future(request) for _ in range(16)]:
            call.result()
    # Twice what the allocator may keep, for the threads' stacks and the code that has since run.
    wait_until(lambda: metrics(server)["process_resident_memory_bytes"] < at_start + budget / 8)


def test_uploads_are_not_refused_for_the_sake_of_idle_models(start_server):
    server = with_sticky(start_server("--store", "models.db", "--max-memory", "96MiB", *METRICS))
    model = proto.Model(
        initial={"values": STICKY["initial"]},
        transitions=raw.values(STICKY["transitions"]).values,
        categorical={"log_weights": raw.values(np.zeros((2, 100_000), np.float32)).values},
    )
    while not metrics(server)["viterbi_model_evictions_total"]:
        name = f"idle-{metrics(server)['viterbi_models']:.0f}"
        server.stubs.RegisterModel(proto.RegisterModelRequest(name=name, model=model))

    request = proto.DecodeRequest(model="sticky", observations=raw.values(np.zeros(400_000)))
    data, piece = framed(request.SerializeToString()), 64 * 1024
    with ExitStack() as stack:
        calls = [stack.enter_context(closing(PacedCall(server.port, DECODE))) for _ in range(4)]
        for start in range(0, len(data), piece):
            for call in calls:
                call.send(data[start : start + piece])
            # Slowly enough for the server to see all four in mid-upload.
            time.sleep(0.005)
        for call in calls:
            call.allow()
            assert call.wait_for_end() == grpc.StatusCode.OK
