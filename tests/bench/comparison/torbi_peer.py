"""torbi, apart from the other peers because it needs torch.

Its trellis is float32, so it counts only on the workloads where its paths still score the best.
"""

import sys
import types

import numpy as np
import torch

from .peers import Decode, dense_is_hopeless, scorer
from .workloads import Workload

# torbi imports torchaudio only to download data sets, and its PyPI build may not load.
sys.modules["torchaudio"] = types.ModuleType("torchaudio")
import torbi as library  # noqa: E402


def torbi(workload: Workload) -> Decode | None:
    if dense_is_hopeless(workload):
        return None
    score, lengths = scorer(workload), workload.lengths
    moves = torch.tensor(workload.chain.moves.T.copy(), dtype=torch.float32)
    initial = torch.tensor(workload.chain.initial, dtype=torch.float32)

    def decode() -> list[np.ndarray]:
        padded = np.zeros((len(lengths), lengths.max(), workload.states), np.float32)
        padded[np.arange(lengths.max()) < lengths[:, np.newaxis]] = score()
        frames = torch.tensor(lengths, dtype=torch.int32)
        paths = library.decode(torch.from_numpy(padded), frames, moves, initial, num_threads=1)
        return [path[:n] for path, n in zip(paths.numpy(), lengths.tolist(), strict=True)]

    return decode
