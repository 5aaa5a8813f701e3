"""Options, batches, and input beyond the server's message limit."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import numpy as np
import pytest
from harness.checks import joined
from harness.models import WEATHER
from harness.programs import Server
from numpy.testing import assert_array_equal
from viterbi_client import Client, Error

SYMBOLS = ["w", "中", "🙂"]
LETTERS = {
    **WEATHER,
    "categorical": {**WEATHER["categorical"], "symbols": SYMBOLS, "missing_symbols": ["N"]},
}
LONG_TEXT = "".join(np.random.default_rng(0).choice(SYMBOLS, 50_000)) + "N" * 20_000 + "w"
LONG_INDICES = np.array([SYMBOLS.index(c) if c != "N" else np.nan for c in LONG_TEXT])


@pytest.fixture(scope="module")
def cramped(tmp_path_factory, client):
    """A client of a server that takes small messages only. Both servers have "letters"."""
    with (
        closing(
            Server(tmp_path_factory.mktemp("server"), ["--max-message-size", "16KiB"])
        ) as server,
        Client(server.address) as connected,
    ):
        connected.register("letters", LETTERS)
        client.register("letters", LETTERS)
        yield connected


def assert_same(got, expected):
    assert_array_equal(got.states, expected.states)
    assert got.log_probability == pytest.approx(expected.log_probability, abs=1e-7)
    assert (got.missing, got.digest) == (expected.missing, expected.digest)
    if expected.filtered is not None:
        np.testing.assert_allclose(got.filtered, expected.filtered, atol=1e-9)


def test_states_are_a_writable_signed_array(client, name):
    client.register(name, WEATHER)
    result = client.decode(name, [0, 1, 2])
    assert np.diff(result.states).tolist() == [-1, 0]
    assert result.states.flags.writeable and type(result.log_probability) is float
    assert (
        result.confidence is result.posteriors is result.filtered is result.log_likelihood is None
    )


def test_paths_as_names_and_runs(client, name):
    client.register(name, {**WEATHER, "labels": ["wet", "dry"]})
    assert client.decode(name, [0, 1, 2], path_format="names").states.tolist() == [
        "Sunny",
        "Rainy",
        "Rainy",
    ]
    runs = client.decode_batch(name, [[0, 1, 2]], path_format="runs")[0].states
    assert runs.tolist() == [(0, 1, "dry"), (1, 3, "wet")]


@pytest.mark.parametrize(
    "constraints",
    [
        {1: 1},
        {1: "Sunny"},
        {np.int64(1): np.array([1])},
        {range(2): {"Sunny"}},
        {1: [0, 1], range(1, 2): [1]},
    ],
)
def test_constraint_forms(client, name, constraints):
    client.register(name, WEATHER)
    assert client.decode(name, [0, 1, 2], constraints=constraints).states.tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "constraints",
    [
        {1: 2},
        {1: "Foggy"},
        {1: []},
        {3: 0},
        {-1: 0},
        {1: 0.5},
        {1: [False, True]},
        {(0, 2): 0},
        {range(0, 3, 2): 0},
        [1],
    ],
)
def test_bad_constraints_are_refused(client, name, constraints):
    client.register(name, WEATHER)
    with pytest.raises(Error, match="onstraint") as failure:
        client.decode(name, [0, 1, 2], constraints=constraints)
    assert failure.value.code == grpc.StatusCode.INVALID_ARGUMENT


def test_a_misspelt_or_misplaced_option_is_refused(client):
    with pytest.raises(TypeError, match="nbest"):
        client.decode("any", [0], nbest=2)
    with pytest.raises(TypeError, match="posteriors"):
        client.open_stream("any", posteriors=True)


@pytest.mark.parametrize(
    "sequences",
    [
        ["w中🙂", "", "wN", "NN中"],
        [list("w中🙂"), [], list("wN"), list("NN中")],
        [np.arange(3), np.array([]), np.array([0, np.nan]), np.array([np.nan, np.nan, 1])],
        ["w中🙂", [], np.array([0, np.nan]), list("NN中")],
        [np.arange(3), np.array(["w"])],
        np.array([[0, 1], [2, 2]]),
        [[], []],
        [],
    ],
)
def test_a_batch_gives_what_single_calls_give(client, cramped, sequences):
    for result, x in zip(client.decode_batch("letters", iter(sequences)), sequences, strict=True):
        assert_same(result, client.decode("letters", x))


@pytest.mark.parametrize("bad", [[0, 7], ["w", "?"], [[0], [0, 1]], np.zeros((2, 2)), None])
def test_a_bad_sequence_fails_alone(client, cramped, bad):
    sequences = [[0, 1, 2], bad, [0]]
    first, error, last = client.decode_batch("letters", sequences, raise_on_error=False)
    assert (first.states.tolist(), last.states.tolist()) == ([1, 0, 0], [1])
    assert (error.code, error.sequence) == (grpc.StatusCode.INVALID_ARGUMENT, 1)
    with pytest.raises(Error, match="sequence 1: "):
        client.decode_batch("letters", sequences)


def test_threads_can_share_a_client(client, cramped):
    texts = [LONG_TEXT[i : i + 500] for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda text: client.decode("letters", text), texts))
    for result, expected in zip(results, client.decode_batch("letters", texts), strict=True):
        assert_same(result, expected)


@pytest.mark.parametrize(
    "x", [LONG_TEXT, list(LONG_TEXT), LONG_INDICES], ids=["text", "tokens", "array"]
)
def test_a_sequence_may_exceed_the_message_limit(client, cramped, x):
    constraints = {step: step % 2 for step in range(0, 50_000, 20)} | {range(100, 101): 0}
    for options in ({}, {"path_format": "runs"}, {"filtered": True, "constraints": constraints}):
        assert_same(cramped.decode("letters", x, **options), client.decode("letters", x, **options))
    updates = list(cramped.decode_stream("letters", [x]))
    assert_array_equal(joined(updates), client.decode("letters", x).states)


def test_no_length_near_the_message_limit_is_refused(cramped):
    for steps in range(15_900, 16_400, 20):
        x = np.zeros(steps)
        assert len(cramped.decode("letters", x).states) == steps
        assert len(cramped.decode_batch("letters", [x])[0].states) == steps


@pytest.mark.parametrize("options", [{}, {"filtered": True}])
def test_a_batch_may_exceed_the_message_limit(client, cramped, options):
    texts = [LONG_TEXT[i : i + 40] for i in range(0, 60_000, 40)]
    texts[700] = LONG_TEXT
    results = (each.decode_batch("letters", texts, **options) for each in (cramped, client))
    for got, expected in zip(*results, strict=True):
        assert_same(got, expected)


def test_input_may_exceed_the_servers_memory(client, cramped, start_server):
    x = np.random.default_rng(0).integers(3, size=(400, 2500), dtype=np.uint8)
    with Client(start_server("--max-memory", "16MiB").address, max_attempts=1) as small:
        small.register("letters", LETTERS)
        with pytest.raises(Error, match="--max-memory"):
            small.decode("letters", x.ravel(), posteriors=True)
        for ask in (
            lambda each: [each.decode("letters", x.ravel(), filtered=True)],
            lambda each: each.decode_batch("letters", x, filtered=True),
            lambda each: each.decode_batch("letters", np.tile(x, 4)),
        ):
            for got, expected in zip(ask(small), ask(client), strict=True):
                assert_same(got, expected)


def test_joined_sequences_give_what_a_batch_gives(client, cramped):
    lengths = [0, 7, 30_000, 0, *[40] * 900, 3994]
    batch = client.decode_batch("letters", np.split(LONG_INDICES, np.cumsum(lengths)[:-1]))
    starts = np.cumsum([0, *lengths[:-1]])
    gaps = [
        range(g.start + s, g.stop + s)
        for s, r in zip(starts, batch, strict=True)
        for g in r.missing
    ]
    for each, x in ((client, LONG_INDICES), (cramped, LONG_INDICES), (cramped, LONG_TEXT)):
        result = each.decode_joined("letters", x, lengths)
        assert_array_equal(result.states, joined(batch))
        assert result.log_probabilities == pytest.approx([r.log_probability for r in batch])
        assert (list(result.missing), result.digest) == (gaps, batch[0].digest)


@pytest.mark.parametrize(("bad_step", "sequence", "step"), [(20_000, 1, 19_995), (50_013, 3, 3)])
def test_a_failure_keeps_its_place_in_a_batch_that_is_cut(cramped, bad_step, sequence, step):
    x, lengths = np.zeros(50_020), [5, 50_000, 5, 10]
    x[bad_step] = 9
    with pytest.raises(Error) as failure:
        cramped.decode_joined("letters", x, lengths)
    assert (failure.value.sequence, failure.value.step) == (sequence, step)
    sequences = np.split(x, np.cumsum(lengths)[:-1])
    outcomes = cramped.decode_batch("letters", sequences, raise_on_error=False)
    assert [i for i, each in enumerate(outcomes) if isinstance(each, Error)] == [sequence]


@pytest.mark.parametrize("lengths", [[1, 1], [4, -1], [1.5, 1.5], [[3]], 3, []])
def test_lengths_that_do_not_fit_are_refused(cramped, lengths):
    with pytest.raises(Error, match="lengths"):
        cramped.decode_joined("letters", [0, 1, 2], lengths)


def test_a_constraint_past_the_end_of_long_input_is_refused(cramped):
    with pytest.raises(Error, match="onstraint") as failure:
        cramped.decode("letters", LONG_TEXT, constraints={len(LONG_TEXT): 0})
    assert failure.value.code == grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("option", ["n_best", "confidence", "posteriors", "log_likelihood"])
def test_whole_sequence_options_are_refused_past_the_limit(cramped, option):
    with pytest.raises(Error, match=f"--max-message-size.*{option}") as failure:
        cramped.decode("letters", LONG_TEXT, **{option: 1})
    assert failure.value.code == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_model_past_the_limit_is_refused_with_the_flag_named(cramped):
    model = {"initial": np.eye(200)[0], "transitions": np.eye(200), "scores": {"scale": "LOG"}}
    with pytest.raises(Error, match="--max-message-size"):
        cramped.register("large", model)
