"""A moment of the soak, and its rule for growth. scripts/soak runs it in earnest."""

import numpy as np
import pytest
from soak import flatness
from soak.__main__ import main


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
