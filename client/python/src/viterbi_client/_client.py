"""The package's entry point."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, overload

from numpy.typing import ArrayLike
from typing_extensions import Unpack

from . import proto
from ._connection import (
    Connection,
    File,
    ModelReference,
    checked_token,
    deadline_after,
    tls_credentials,
)
from ._constraints import Constraints
from ._errors import Error, invalid, too_large
from ._models import register_request
from ._observations import Observations, Reader
from ._options import CallOptions, DecodeOptions, StreamOptions, as_message, check_names
from ._results import JoinedResult, Result, Sample, Update, read_sample, wire_format
from ._stream import Stream
from ._whole import WholeDecoder


class Client:
    """A connection to the service. Threads may share it; every failure raises `Error`.

    Args:
        address: HOST:PORT, or any gRPC target. Calls rotate over a name's addresses.
        token: Sent as a bearer token. Without TLS it goes to loopback only, unless
            `allow_cleartext_token` is set.
        tls: Encrypts, and checks the server against gRPC's public roots. Any file implies it.
        tls_ca_file: PEM roots to trust instead.
        tls_cert_file, tls_key_file: A PEM certificate and its key, for mutual TLS.
        timeout: Seconds for each operation but a stream, retries included. Default: no limit.
        max_attempts: Tries of a call whose failure is retryable.
        resume_timeout: Seconds for which a broken stream keeps trying to reconnect.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        token: str | None = None,
        allow_cleartext_token: bool = False,
        tls: bool = False,
        tls_ca_file: File | None = None,
        tls_cert_file: File | None = None,
        tls_key_file: File | None = None,
        timeout: float | None = None,
        max_attempts: int = 4,
        resume_timeout: float = 60,
    ) -> None:
        files = (tls_ca_file, tls_cert_file, tls_key_file)
        credentials = tls_credentials(*files) if tls or files != (None,) * 3 else None
        if token is not None:
            token = checked_token(token, address, credentials is not None or allow_cleartext_token)
        self._connection = Connection(address, credentials, token, max_attempts, resume_timeout)
        self._stubs = self._connection.stubs
        self._timeout = timeout

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def register(self, name: str, model: Any) -> proto.ModelInfo:
        """Stores `model` as the next version of `name`, unless the latest has the same content.

        `model` is a fitted hmmlearn model, a dict laid out like a model file (arrays allowed), or
        the path of a model file.
        """
        request, deadline = register_request(name, model), deadline_after(self._timeout)
        size, limit = request.ByteSize(), self._connection.max_message_bytes(deadline)
        if size > limit:
            raise too_large("the model", size, limit)
        info: proto.ModelInfo = self._connection.call(
            self._stubs.RegisterModel, request, deadline
        ).info
        return info

    def describe(
        self, name: str, *, version: int | None = None, digest: str | None = None
    ) -> proto.GetModelResponse:
        """The model's `.info` and its `.names`: states, labels, features and symbols."""
        model = ModelReference(
            self._connection, name, version, digest, deadline_after(self._timeout)
        )
        return model.describe()

    def export(
        self, name: str, *, version: int | None = None, digest: str | None = None
    ) -> dict[str, Any]:
        """What was registered, as a dict laid out like a model file."""
        model = ModelReference(
            self._connection, name, version, digest, deadline_after(self._timeout)
        )
        return dict(json.loads(model.get(proto.MODEL_VIEW_FILE).model_file))

    def list_models(self, name: str | None = None) -> list[proto.ModelInfo]:
        """The latest version of every model, or every version of `name`."""
        request = proto.ListModelsRequest(name=name, page_size=1000)
        models: list[proto.ModelInfo] = []
        deadline = deadline_after(self._timeout)
        while True:
            page = self._connection.call(self._stubs.ListModels, request, deadline)
            models += page.models
            if not page.next_page_token:
                return models
            request.page_token = page.next_page_token

    def delete(self, name: str, *, version: int | None = None) -> int:
        """Deletes one version, or by default all, and returns how many there were."""
        request = proto.DeleteModelRequest(name=name, version=version)
        # A second try could report NOT_FOUND for a deletion that worked.
        reply = self._connection.call(
            self._stubs.DeleteModel, request, deadline_after(self._timeout), retry=False
        )
        return int(reply.deleted_count)

    def sample(
        self,
        model: str,
        steps: int,
        seed: int = 0,
        *,
        version: int | None = None,
        digest: str | None = None,
    ) -> Sample:
        """Draws `steps` steps from a model, or fewer if they reach a state with no way out."""
        try:
            request = proto.SampleRequest(
                model=model, version=version, digest=digest, steps=steps, seed=seed
            )
        except (TypeError, ValueError) as cause:
            raise invalid(
                f"sample takes a model's name and whole numbers from 0: {cause}"
            ) from None
        request.path_format = proto.PATH_FORMAT_PACKED
        deadline = deadline_after(self._timeout)
        return read_sample(self._connection.call(self._stubs.Sample, request, deadline))

    def decode(
        self,
        model: str,
        observations: Observations,
        *,
        constraints: Constraints | None = None,
        transitions: ArrayLike | None = None,
        **options: Unpack[DecodeOptions],
    ) -> Result:
        """Decodes one sequence of any length.

        Args:
            observations: T symbol indices, T×D numbers (NaN is missing), T tokens, a string with
                a symbol per character, or a table (pandas or a dict), whose columns go by name.
            constraints: The states allowed at steps: `{5: [0, 2], range(10, 20): "Sunny"}`.
            transitions: For a model with `given_transitions`, T×K×K: the moves into each step.
            version, digest: Pin the model. Default: the latest.
            features: Names the columns of an array.
            missing_features: The model's features that the input lacks.
            symbols: "names" or "indices": what integers are, if the model's symbols or states
                are named by numbers.
            any_order: Takes a table's rows as they come, even if their dates fall.
            path_format: "indices" (the default), "names" or "runs".
            n_best, confidence, posteriors, filtered, log_likelihood: See `Result`.
            timeout: Overrides the client's.
        """
        return self._whole_decoder(model, options, DecodeOptions).decode(
            observations, constraints, transitions
        )

    @overload
    def decode_batch(
        self,
        model: str,
        sequences: Iterable[Observations],
        *,
        constraints: Sequence[Constraints | None] | None = None,
        transitions: Sequence[ArrayLike] | None = None,
        raise_on_error: Literal[True] = True,
        **options: Unpack[DecodeOptions],
    ) -> list[Result]: ...

    @overload
    def decode_batch(
        self,
        model: str,
        sequences: Iterable[Observations],
        *,
        constraints: Sequence[Constraints | None] | None = None,
        transitions: Sequence[ArrayLike] | None = None,
        raise_on_error: bool,
        **options: Unpack[DecodeOptions],
    ) -> list[Result | Error]: ...

    def decode_batch(
        self,
        model: str,
        sequences: Iterable[Observations],
        *,
        constraints: Sequence[Constraints | None] | None = None,
        transitions: Sequence[ArrayLike] | None = None,
        raise_on_error: bool = True,
        **options: Unpack[DecodeOptions],
    ) -> Sequence[Result | Error]:
        """Decodes many sequences with one version of the model. The options are `decode`'s.

        `constraints` and `transitions` have an entry for each sequence. If one fails, its Error is
        raised, or with `raise_on_error=False` stands in the place of its result.
        """
        _check_is_several("sequences", sequences)
        outcomes = self._whole_decoder(model, options, DecodeOptions).decode_batch(
            list(sequences), constraints, transitions
        )
        if Error in map(type, outcomes):
            for index, outcome in enumerate(outcomes):
                if isinstance(outcome, Error):
                    outcome.sequence = index
                    if raise_on_error:
                        raise outcome
        return outcomes

    def decode_joined(
        self,
        model: str,
        observations: Observations,
        lengths: ArrayLike,
        *,
        transitions: ArrayLike | None = None,
        **options: Unpack[CallOptions],
    ) -> JoinedResult:
        """Decodes sequences laid end to end, as hmmlearn's `decode(X, lengths)` does.

        It makes no object per sequence, so it is the quickest way with many short ones. It takes
        `decode`'s options but for constraints and outputs. The first failed sequence raises.
        """
        return self._whole_decoder(model, options, CallOptions).decode_joined(
            observations, lengths, transitions
        )

    def open_stream(
        self,
        model: str,
        *,
        constraints: Constraints | None = None,
        **options: Unpack[StreamOptions],
    ) -> Stream:
        """Starts a stream for a live feed: `send` it chunks, then `close` it.

        Args:
            provisional, filtered: See `Update`.
            max_lag: No step stays unsettled for more than this many later steps. Steps that it
                decides are listed in `Update.forced`; only those may be off the best path.
            resumable: False makes a broken connection an error, and keeps no copy of the input.
            timeout: Seconds for the stream's whole life. Default: no limit.

        The other options are `decode`'s.
        """
        reference, reader, rest = self._prepare(model, options, StreamOptions, None)
        config = as_message(proto.StreamConfig, {"resumable": True, **rest})
        return Stream(reference, reader, config, reader.read_constraints(constraints))

    def decode_stream(
        self,
        model: str,
        chunks: Iterable[Observations],
        *,
        constraints: Constraints | None = None,
        transitions: Iterable[ArrayLike] | None = None,
        **options: Unpack[StreamOptions],
    ) -> Iterator[Update]:
        """Yields an update per chunk, before asking for the next, and a last one with the score.

        `transitions` has an array for each chunk. The other options are `open_stream`'s.
        """
        _check_is_several("chunks", chunks)
        with self.open_stream(model, constraints=constraints, **options) as stream:
            tables = iter(() if transitions is None else transitions)
            for chunk in chunks:
                yield stream.send(chunk, transitions=next(tables, None))
            yield stream.close()

    def _whole_decoder(self, model: str, options: CallOptions, known: type) -> WholeDecoder:
        reference, reader, rest = self._prepare(model, options, known, self._timeout)
        return WholeDecoder(reference, reader, as_message(proto.DecodeOptions, rest))

    def _prepare(
        self, model: str, options: CallOptions, known: type, timeout: float | None
    ) -> tuple[ModelReference, Reader, dict[str, Any]]:
        """Takes out the options that the client handles; the rest are fields of a message."""
        check_names(options, known)
        rest: dict[str, Any] = dict(options)
        pins = rest.pop("version", None), rest.pop("digest", None)
        deadline = deadline_after(rest.pop("timeout", timeout))
        reference = ModelReference(self._connection, model, *pins, deadline)
        reader = Reader(reference, *[rest.pop(name, None) for name in Reader.OPTIONS])
        rest["path_format"] = wire_format(rest.get("path_format", "indices"))
        return reference, reader, rest


def _check_is_several(what: str, items: object) -> None:
    """Iterating over these would give characters or column names, not observations."""
    if isinstance(items, str | dict) or hasattr(items, "columns"):
        raise invalid(f"{what} must be a list or another iterable, not one {type(items).__name__}")
