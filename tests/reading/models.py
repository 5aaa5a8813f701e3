"""Memoryless, sharp models, whose decoded states spell out the values that were read."""

import io
import json

import numpy as np

BAD_INPUT = 3
LEVELS = [0, 1, 1.5, -2.25, 1234, 1234.5, 1.234]


def memoryless(states, /, **fields):
    return {
        "initial": [1 / states] * states,
        "transitions": [[1 / states] * states] * states,
        **fields,
    }


def spelling(symbols, **fields):
    emission = {"symbols": symbols, "probabilities": np.eye(len(symbols)), **fields}
    return memoryless(len(symbols), categorical=emission)


LEVEL = memoryless(7, gaussian={"means": LEVELS, "variances": [1e-3] * 7})
PAIR = {"means": [[0, 0], [1.5, 0], [0, 1.5], [1.5, 1.5]], "variances": [[0.1, 0.1]] * 4}
BITS = [[0.01, 0.01], [0.99, 0.01], [0.01, 0.99], [0.99, 0.99]]
MODELS = {
    "level": LEVEL,
    "temp": {**LEVEL, "features": ["temp"]},
    "speed": {**LEVEL, "features": ["ground_speed"]},
    "numbered": memoryless(2, states=["1", "2"], gaussian={"means": [0, 1], "variances": [1, 1]}),
    "pair": memoryless(4, gaussian=PAIR),
    "xy": memoryless(4, features=["x_acc", "y"], gaussian=PAIR),
    "scores": memoryless(2, states=["a", "b"], scores={"scale": "LOG"}),
    "tags": memoryless(2, states=["O", "B"], scores={"scale": "LOG"}),
    "marks": memoryless(4, features=["K4", "K27"], bernoulli={"probabilities": BITS}),
    "mark": memoryless(2, bernoulli={"probabilities": [0.01, 0.99]}),
    "words": spelling(["walk", "shop", "stay in", "café"]),
    "dna": spelling(list("ACGT"), missing_symbols=["N"]),
    "dice": spelling(list("123")),
    "letters": spelling(["a", " ", "é", "字"]),
    "cased": spelling(list("aAb")),
    "ac": spelling(["?", "A", "C", "É"], unknown_symbol="?"),
    "kana": spelling(["?", "か", "が"], unknown_symbol="?"),
    "tagger": spelling(["<unk>", "the", "dog", ",", '"', "#"], unknown_symbol="<unk>"),
    "corpus": spelling(["<unk>", "the", "New York", '""', "1999"], unknown_symbol="<unk>"),
    "mixed": memoryless(
        4,
        features=["v", "sky", "roll"],
        parts=[
            {
                "features": ["sky"],
                "categorical": {
                    "symbols": ["sun", "rain"],
                    "probabilities": [[1, 0], [1, 0], [0, 1], [0, 1]],
                },
            },
            {"features": ["v"], "gaussian": {"means": [0, 1.5, 0, 1.5], "variances": [0.1] * 4}},
            {
                "features": ["roll"],
                "categorical": {
                    "symbols": ["1", "2"],
                    "probabilities": [[1, 0], [0.5, 0.5], [0.5, 0.5], [0.5, 0.5]],
                },
            },
        ],
    ),
    "indices": memoryless(3, categorical={"probabilities": np.eye(3)}),
}


def with_gaps(states, missing):
    """The states as a list, with None where nothing was observed."""
    states = list(states)
    for first, end in missing:
        states[first:end] = [None] * (end - first)
    return states


def paths(done):
    """Each sequence's states, from the CLI's JSON lines."""
    lines = map(json.loads, done.stdout.splitlines())
    return [with_gaps(line["states"], line.get("missing", [])) for line in lines]


def path(result):
    """A Python result's states."""
    return with_gaps(result.states.tolist(), [(gap.start, gap.stop) for gap in result.missing])


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def case_id(value):
    return value[:24] if isinstance(value, str) else ""
