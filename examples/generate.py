#!/usr/bin/env python3
"""Writes the example models and their inputs: `generate.py [FOLDER]`. The seeds are fixed."""

import csv
import json
import random
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path
from statistics import NormalDist
from string import ascii_lowercase
from typing import Any

HERE = Path(__file__).parent
Model = dict[str, Any]

WEATHER = {
    "states": ["Rainy", "Sunny"],
    "initial": [0.6, 0.4],
    "transitions": [[0.7, 0.3], [0.4, 0.6]],
    "categorical": {
        "symbols": ["walk", "shop", "clean"],
        "probabilities": [[0.1, 0.4, 0.5], [0.6, 0.3, 0.1]],
    },
}

DISEASE = {
    "states": ["early", "middle", "late"],
    "features": ["fatigue", "walking_speed"],
    "initial": [1, 0, 0],
    "transitions": [[0.97, 0.03, 0], [0, 0.97, 0.03], [0, 0, 1]],
    "gaussian": {
        "means": [[3.5, 1.3], [5.0, 1.15], [6.5, 0.95]],
        "variances": [[1.44, 0.0225], [1.44, 0.0225], [1.44, 0.0225]],
    },
}
PATIENTS = 12
WEEKS = 100

LETTERS = "_" + ascii_lowercase
BITS = [f"bit{i}" for i in range(5)]
# A bit is sent as 0 or 1 volt. This much noise takes one in twenty across the midpoint.
NOISE_VOLTS = 0.3
# Not in english.txt, which gives the letter statistics.
MESSAGE = (
    "the storm has closed the northern road and the bridge is under water so we will stay at the "
    "farm until the morning please send the boat with bread and dry clothes for the children and "
    "tell their mother that they are all safe and warm we have wood for another three nights but "
    "the horses have nothing left to eat if the wind drops before then we shall start for the "
    "station on foot and meet you there at noon"
)


def choose(rng: random.Random, weights: Sequence[float]) -> int:
    return rng.choices(range(len(weights)), weights)[0]


def noisy(rng: random.Random, mean: float, deviation: float) -> float:
    return round(NormalDist(mean, deviation).inv_cdf(rng.random()), 2)


def sample_path(rng: random.Random, model: Model, steps: int) -> list[int]:
    path = [choose(rng, model["initial"])]
    while len(path) < steps:
        path.append(choose(rng, model["transitions"][path[-1]]))
    return path


def shares(counts: Sequence[float]) -> list[float]:
    return [round(count / sum(counts), 5) for count in counts]


def stepwise(model: Model, frequencies: Sequence[float]) -> Model:
    """The model without its memory: decoding it decides each step alone."""
    return {**model, "initial": frequencies, "transitions": [frequencies] * len(frequencies)}


def model_text(value: Any, indent: str = "") -> str:
    """JSON with one row of a matrix to a line."""
    inner = indent + "  "
    if isinstance(value, dict):
        items = [f"{inner}{json.dumps(key)}: {model_text(v, inner)}" for key, v in value.items()]
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if isinstance(value[0], list):
        return "[\n" + ",\n".join(inner + json.dumps(row) for row in value) + f"\n{indent}]"
    return json.dumps(value)


def write_model(folder: Path, name: str, model: Model) -> None:
    (folder / "models" / f"{name}.json").write_text(model_text(model) + "\n")


def write_table(folder: Path, name: str, rows: Iterable[Sequence[object]]) -> None:
    with (folder / "data" / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def write_weather(folder: Path) -> None:
    rng = random.Random(1)
    model: Model = WEATHER
    symbols, chances = model["categorical"]["symbols"], model["categorical"]["probabilities"]
    days = [[symbols[choose(rng, chances[state])]] for state in sample_path(rng, model, 10)]
    write_model(folder, "weather", model)
    write_table(folder, "weather.txt", days)


def write_disease(folder: Path) -> None:
    rng = random.Random(2)
    model: Model = DISEASE
    means, variances = model["gaussian"]["means"], model["gaussian"]["variances"]
    rows: list[list[object]] = []
    for patient in range(1, PATIENTS + 1):
        for week, stage in enumerate(sample_path(rng, model, WEEKS)):
            symptoms = [
                noisy(rng, mean, variance**0.5)
                for mean, variance in zip(means[stage], variances[stage], strict=True)
            ]
            visit = date(2024, 1, 1) + timedelta(weeks=week)
            rows.append([f"P{patient:02}", visit, *symptoms, model["states"][stage]])
    header = ["patient", "date", *model["features"], "true_stage"]
    frequencies = shares([sum(row[-1] == stage for row in rows) for stage in model["states"]])
    write_model(folder, "disease", model)
    write_model(folder, "disease-stepwise", stepwise(model, frequencies))
    write_table(folder, "patients.csv", [header, *rows])
    write_table(folder, "patient.csv", [row[1:] for row in [header, *rows[:WEEKS]]])


def code(letter: str) -> list[int]:
    return [int(bit) for bit in f"{LETTERS.index(letter):05b}"]


def write_message(folder: Path) -> None:
    text = "_".join(re.findall("[a-z]+", (HERE / "english.txt").read_text().lower()))
    pairs = Counter(pairwise(text))
    # A pair that this short text lacks is rare, not impossible.
    frequencies = shares([text.count(letter) + 0.1 for letter in LETTERS])
    transitions = [shares([pairs[first, second] + 0.1 for second in LETTERS]) for first in LETTERS]
    model = {
        "states": list(LETTERS),
        "features": BITS,
        "initial": frequencies,
        "transitions": transitions,
        "gaussian": {
            "means": [code(letter) for letter in LETTERS],
            "variances": [[NOISE_VOLTS**2] * len(BITS)] * len(LETTERS),
        },
    }
    rng = random.Random(3)
    rows = [
        [*(noisy(rng, bit, NOISE_VOLTS) for bit in code(letter)), letter]
        for letter in MESSAGE.replace(" ", "_")
    ]
    write_model(folder, "message", model)
    write_model(folder, "message-stepwise", stepwise(model, frequencies))
    write_table(folder, "message.csv", [[*BITS, "sent"], *rows])


def main(folder: Path) -> None:
    for part in ("models", "data"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    write_weather(folder)
    write_disease(folder)
    write_message(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else HERE)
