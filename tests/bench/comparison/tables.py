"""Measures workloads and prints Markdown tables, a row as soon as it is known."""

from collections.abc import Callable, Iterable, Mapping
from statistics import geometric_mean

from . import peers, routes
from .timing import Timing, best_time, one_core
from .workloads import Workload

Peers = Mapping[str, Callable[[Workload], peers.Decode | None]]
Routes = Mapping[str, Callable[[Workload, float], Timing]]


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _header(*titles: str) -> None:
    _row(*titles)
    _row("---", *["---:"] * (len(titles) - 1))


def _figure(number: float) -> str:
    """Three significant digits."""
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"


def _cell(timing: Timing | None, ratio: float | None = None) -> str:
    if timing is None:
        return "–"
    if not timing.exact:
        return "wrong"
    return _figure(timing.ns_per_step) + ("" if ratio is None else f" ({ratio:.1f}×)")


def _time_peer(
    workload: Workload, seconds: float, prepare: Callable[[Workload], peers.Decode | None]
) -> Timing | None:
    with one_core():
        if (decode := prepare(workload)) is None:
            return None
        nanoseconds, paths = best_time(decode, seconds)
    return Timing(nanoseconds / workload.steps, workload.is_best(workload.scores_of(paths)))


def against_peers(
    workloads: Iterable[Workload], seconds: float, theirs: Peers, ours: Routes
) -> bool:
    """Returns whether all our answers were right."""
    print("Nanoseconds per step; in brackets, times faster than the fastest exact peer.\n")
    _header("Workload", "States", *theirs, *ours)
    ratios: dict[str, list[float]] = {name: [] for name in ours}
    all_exact = True
    for workload in workloads:
        others = [_time_peer(workload, seconds, peer) for peer in theirs.values()]
        fastest = min(each.ns_per_step for each in others if each and each.exact)
        cells = [_cell(each) for each in others]
        for name, route in ours.items():
            timing = route(workload, seconds)
            ratios[name].append(fastest / timing.ns_per_step)
            cells.append(_cell(timing, ratios[name][-1]))
            all_exact &= timing.exact
        _row(workload.name, f"{workload.states:,}", *cells)
    if all_exact:
        for title, summary in (("Geometric mean", geometric_mean), ("Lowest", min)):
            figures = (f"**{summary(each):.1f}×**" for each in ratios.values())
            _row(f"**{title}**", "", *[""] * len(theirs), *figures)
    return all_exact


def options(workloads: Iterable[Workload], seconds: float) -> bool:
    """What the engine's options cost, on Gaussian models. Returns whether its scores were right."""
    print("Nanoseconds per step; in brackets, the cost in plain decodes.\n")
    flags = {
        "Chunks of 1,000": ["--chunk", 1000],
        "10 best": ["--n-best", 10],
        "Confidence": ["--confidence"],
        "Posteriors": ["--posteriors"],
    }
    _header("Workload", "Plain", *flags, "hmmlearn predict_proba", "Posteriors, times faster")
    all_exact = True
    for workload in workloads:
        _time_peer(workload, 0, peers.hmmlearn)  # Finds the best scores.
        plain = routes.engine(workload, seconds)
        timings = {title: routes.engine(workload, seconds, *each) for title, each in flags.items()}
        with one_core():
            theirs = best_time(peers.hmmlearn_posteriors(workload), seconds)[0] / workload.steps
        _row(
            workload.name,
            _cell(plain),
            *(_cell(each, each.ns_per_step / plain.ns_per_step) for each in timings.values()),
            _figure(theirs),
            f"{theirs / timings['Posteriors'].ns_per_step:.1f}×",
        )
        all_exact &= plain.exact and all(each.exact for each in timings.values())
    return all_exact
