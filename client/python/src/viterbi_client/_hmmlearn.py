"""Reads fitted hmmlearn models by their attributes, so hmmlearn need not be installed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._errors import invalid

# What `decode`, `predict_proba` and `score` go through. A model with its own has other answers.
_DENSITIES = (
    "_compute_likelihood",
    "_compute_log_likelihood",
    "_compute_log_weighted_gaussian_densities",
)
_DECODERS = (
    "decode",
    "predict",
    "_decode_viterbi",
    "predict_proba",
    "score_samples",
    "score",
    "_score",
    "_score_log",
    "_score_scaling",
    "_compute_posteriors_log",
    "_compute_posteriors_scaling",
)


def _is_hmmlearns(method: Any) -> bool:
    # A wrapper takes over the module's name of what it wraps, but not its globals.
    module = getattr(method, "__globals__", {}).get("__name__", "")
    inner = getattr(method, "__wrapped__", None)
    return module.startswith("hmmlearn.") and (inner is None or _is_hmmlearns(inner))


def _mended(covariance: Any) -> Any:
    """As hmmlearn mends that of a state that has too few points."""
    # It comes with hmmlearn, and NumPy's may judge a close case otherwise.
    from scipy import linalg  # type: ignore[import-untyped]

    try:
        pivots = np.diag(linalg.cholesky(covariance, lower=True, check_finite=False)) ** 2
    except linalg.LinAlgError:
        return covariance + 1e-7 * np.eye(len(covariance))
    # A singular one may pass there by the luck of rounding, and would not here.
    floor = 4e-15 * np.diag(covariance)
    return covariance + np.diag(np.where(pivots < floor, floor, 0))


def _spread(covariance_type: str, covars: Any, means: Any) -> dict[str, Any]:
    """One variance per mean or one matrix per mean vector, from `covars` that broadcast to it."""
    covars, shape = np.asarray(covars, np.float64), np.shape(means)
    if covariance_type in ("spherical", "diag"):
        per_dimension = covars if covars.ndim == len(shape) else covars[..., np.newaxis]
        floored = np.maximum(per_dimension, np.finfo(float).tiny)
        return {"means": means, "variances": np.broadcast_to(floored, shape)}
    # hmmlearn reads only the lower triangle, and a float32 fit is not quite symmetric.
    symmetric = np.tril(covars) + np.swapaxes(np.tril(covars, -1), -1, -2)
    mended = np.vectorize(_mended, signature="(d,d)->(d,d)")(symmetric)
    return {"means": means, "covariances": np.broadcast_to(mended, (*shape, shape[-1]))}


def _gaussian(model: Any) -> dict[str, Any]:
    # The public `covars_` has the wrong shape for a fitted spherical model.
    return {"gaussian": _spread(model.covariance_type, model._covars_, model.means_)}


def _mixture(model: Any) -> dict[str, Any]:
    covars = np.asarray(model.covars_)
    if model.covariance_type == "tied":
        covars = covars[:, np.newaxis]  # One matrix for all of a state's components.
    spread = _spread(model.covariance_type, covars, model.means_)
    return {"gaussian_mixture": {"weights": model.weights_, **spread}}


_EMISSIONS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "BaseCategoricalHMM": lambda model: {"categorical": {"probabilities": model.emissionprob_}},
    "BaseMultinomialHMM": lambda model: {"multinomial": {"probabilities": model.emissionprob_}},
    "BasePoissonHMM": lambda model: {"poisson": {"rates": model.lambdas_}},
    "BaseGaussianHMM": _gaussian,
    "BaseGMMHMM": _mixture,
}


def from_hmmlearn(model: Any) -> dict[str, Any]:
    """A fitted hmmlearn model as a dict that `Client.register` takes. Add names to it at will."""
    kind = type(model)
    family = next((base.__name__ for base in kind.__mro__ if base.__name__ in _EMISSIONS), None)
    if family is None:
        raise invalid(
            "a model must be a dict, the path of a model file, or a Categorical, Multinomial, "
            f"Poisson, Gaussian or GMM model of hmmlearn 0.3 or later, not {kind.__name__}"
        )
    for name in (*_DECODERS, *_DENSITIES):
        if hasattr(model, name) and not _is_hmmlearns(getattr(model, name)):
            remedy = (
                "register a `scores` model and decode the output of _compute_log_likelihood"
                if name in _DENSITIES
                else "for plain Viterbi, copy its parameters to hmmlearn's own class"
            )
            raise invalid(f"{kind.__name__} has its own {name}; {remedy}")
    if model.algorithm != "viterbi":
        raise invalid(
            f"the {kind.__name__} has algorithm={model.algorithm!r}, so its `predict` is not the "
            'best path; set algorithm="viterbi", and for its old answers decode with '
            "posteriors=True and take posteriors.argmax(1)"
        )
    try:
        chain = {"initial": model.startprob_, "transitions": model.transmat_}
        return {**chain, **_EMISSIONS[family](model)}
    except AttributeError as cause:
        raise invalid(f"the {kind.__name__} is not fitted: {cause}") from None
