"""Tiny models whose answers can be worked out by enumeration."""

WEATHER = {
    "states": ["Rainy", "Sunny"],
    "initial": [0.6, 0.4],
    "transitions": [[0.7, 0.3], [0.4, 0.6]],
    "categorical": {
        "symbols": ["walk", "shop", "clean"],
        "probabilities": [[0.1, 0.4, 0.5], [0.6, 0.3, 0.1]],
    },
}

_STICKY_CHAIN = {"initial": [0.5, 0.5], "transitions": [[0.9, 0.1], [0.1, 0.9]]}
STICKY = {**_STICKY_CHAIN, "categorical": {"probabilities": [[0.8, 0.2], [0.2, 0.8]]}}
NEVER_MERGING = {**STICKY, "transitions": [[1, 0], [0, 1]]}
GAUSSIAN = {**_STICKY_CHAIN, "gaussian": {"means": [0, 3], "variances": [1, 1]}}
GAUSSIAN_2D = {
    **_STICKY_CHAIN,
    "features": ["x", "y"],
    "gaussian": {"means": [[0, 0], [3, 3]], "variances": [[1, 1], [1, 1]]},
}
