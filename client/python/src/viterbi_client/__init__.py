"""Client for the Viterbi decoding service.

>>> client = Client("127.0.0.1:50051")
>>> client.register("regimes", fitted_hmmlearn_model)
>>> client.decode("regimes", x).states
"""

from ._client import Client
from ._errors import Error
from ._hmmlearn import from_hmmlearn
from ._results import JoinedResult, Result, Sample, ScoredPath, Update
from ._stream import Stream

__all__ = [
    "Client",
    "Error",
    "JoinedResult",
    "Result",
    "Sample",
    "ScoredPath",
    "Stream",
    "Update",
    "from_hmmlearn",
]
