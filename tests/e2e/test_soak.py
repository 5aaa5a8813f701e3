"""A moment of the soak, and its rule for growth. scripts/soak runs it in earnest."""

import numpy as np
import pytest
from harness import raw
from harness.programs import SANITIZED
from harness.serving import METRICS, metrics, wait_until, with_sticky
from soak import flatness
from soak.__main__ import main
from viterbi_client import proto


def test_a_short_soak_finds_nothing_wrong(capsys):
    assert main(["--minutes", "0.03", "--cores", "2"]) == 0
    report = capsys.readouterr().out
    for what in ("answers checked", "models replaced", "outlived their model", "refusals"):
        assert what in report


@pytest.mark.parametrize("name", flatness.ALLOWANCES)
def test_a_steady_rise_is_growth_but_warming_up_and_spikes_are_not(name):
    allowance, time = flatness.ALLOWANCES[name], np.linspace(0, 1, 900)

    def growing(values):
        samples = [dict.fromkeys(flatness.ALLOWANCES, 1) | {name: value} for value in values]
        return [trend.name for trend in flatness.trends(samples) if not trend.flat]

    assert growing(4 * allowance * time) == [name]
    assert growing(100 * np.minimum(time, 0.3) + 100 * (time > 0.9)) == []


@pytest.mark.skipif(SANITIZED, reason="the sanitizer has an allocator of its own")
def test_what_many_threads_have_freed_goes_back_to_the_system(start_server):
    budget = 256 * flatness.MIB
    server = with_sticky(start_server("--max-memory", budget, "--workers", 32, *METRICS))
    at_start = metrics(server)["process_resident_memory_bytes"]
    steps = raw.values(np.zeros(75_000, np.uint8))
    request = proto.DecodeRequest(model="sticky", observations=steps, options={"filtered": True})
    for _ in range(4):
        for call in [server.stubs.Decode.future(request) for _ in range(16)]:
            call.result()
    # Twice what the allocator may keep, for the threads' stacks and the code that has since run.
    wait_until(lambda: metrics(server)["process_resident_memory_bytes"] < at_start + budget / 8)
