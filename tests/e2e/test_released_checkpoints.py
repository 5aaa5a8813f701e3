"""A stream that began on an earlier release goes on here, as in a rolling upgrade.

Each file in fixtures/ holds what that release's server sent, so never regenerate one.
"""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from harness import raw
from harness.problems import Problem
from harness.serving import OpenStream

FIXTURE = json.loads((Path(__file__).parent / "fixtures/checkpoints-0.1.0.json").read_text())


@pytest.mark.parametrize("broken", FIXTURE["streams"], ids=lambda s: "+".join(s["config"]))
def test_a_released_checkpoint_resumes_from_its_one_state(stubs, name, broken):
    raw.register(stubs, name, FIXTURE["model"])
    x, sent = np.array(FIXTURE["observations"]), broken["sent"]
    point = {"checkpoint": base64.b64decode(broken["checkpoint"]), "step": len(sent)}
    stream = OpenStream(stubs, name, resumable=True, resume_from=point, **broken["config"])
    replies = stream.send(x[len(sent) :]) + stream.close()

    # That release took what it had forced as a constraint.
    problem = Problem(FIXTURE["model"], x)
    held = problem.held_to(range(len(sent)), np.array(sent))
    path = np.array(sent + [state for reply in replies for state in reply.path.states])
    free = np.delete(range(len(x)), [step for reply in replies for step in reply.forced])
    assert len(free) > len(sent)
    assert path[free].tolist() == np.array(held.best_path)[free].tolist()
    score = problem.chain.score(problem.scores, held.best_path)
    assert replies[-1].log_probability == pytest.approx(score, abs=1e-8)
    if "filtered" in broken["config"]:
        expected = problem.probabilities.filtered[FIXTURE["steps_received"] :]
        np.testing.assert_allclose(replies[0].filtered.values, expected.ravel(), atol=1e-8)
