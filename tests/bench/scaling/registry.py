"""Registering, fetching, listing and deleting models."""

from collections.abc import Callable, Iterator
from functools import partial

from bench.scaling.case import Case, cost_of
from harness import sized
from harness.caps import Cost
from harness.models import STICKY
from harness.programs import Server
from viterbi_client import proto

Requests = list[proto.RegisterModelRequest]


def register(form: str, as_file: bool, server: Server, numbers: int) -> Cost:
    request = sized.registration("m", sized.MODELS[form](numbers), as_file)
    return cost_of(server, lambda: server.stubs.RegisterModel(request))


def fetch(form: str, view: str, server: Server, numbers: int) -> Cost:
    server.stubs.RegisterModel(sized.registration("m", sized.MODELS[form](numbers)))
    request = proto.GetModelRequest(name="m", view=f"MODEL_VIEW_{view.upper()}")
    return cost_of(server, lambda: server.stubs.GetModel(request))


def names(count: int) -> Requests:
    return [sized.registration(f"m{index}", STICKY, as_file=True) for index in range(count)]


def versions(count: int) -> Requests:
    models = ({**STICKY, "log_final": [0, index]} for index in range(count))
    return [sized.registration("m", model, as_file=True) for model in models]


def add_all(server: Server, requests: Requests) -> list[proto.ModelInfo]:
    return [server.stubs.RegisterModel(request).info for request in requests]


def add(make: Callable[[int], Requests], server: Server, count: int) -> Cost:
    return cost_of(server, partial(add_all, server, make(count)))


def list_all(make: Callable[[int], Requests], server: Server, count: int) -> Cost:
    add_all(server, make(count))

    def read_pages() -> None:
        request = proto.ListModelsRequest(name="m" if make is versions else "", page_size=10)
        while token := server.stubs.ListModels(request).next_page_token:
            request.page_token = token

    return cost_of(server, read_pages)


def delete(make: Callable[[int], Requests], server: Server, count: int) -> Cost:
    added = add_all(server, make(count))
    requests = [proto.DeleteModelRequest(name=info.name, version=info.version) for info in added]
    return cost_of(server, lambda: list(map(server.stubs.DeleteModel, requests)))


def cases() -> Iterator[Case]:
    for form in sized.MODELS:
        # Factoring a covariance takes the cube of its columns.
        power = 1.5 if form.endswith("_full, many columns") else 1
        yield Case(f"register {form}", 100_000, partial(register, form, False), power)
    for form in "dense", "ring", "named states":
        yield Case(f"register {form}, as a file", 100_000, partial(register, form, True))
        for view in "message", "file":
            yield Case(
                f"get {form}, as a {view}", 100_000, partial(fetch, form, view), store="sqlite"
            )
    yield Case("get names", 400_000, partial(fetch, "named states", "names"))
    for store in "memory", "sqlite":
        for make in names, versions:
            for verb, run in ("register", add), ("list", list_all), ("delete", delete):
                name = f"{verb} many {make.__name__}, in {store}"
                # A short listing takes too little time to measure.
                yield Case(name, 1000 if verb == "list" else 200, partial(run, make), store=store)
