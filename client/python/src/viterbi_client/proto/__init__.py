"""The messages, enums and RPCs of `viterbi.v1`, in one namespace.

They are built from compiled descriptors in a pool of their own. Unlike protoc's usual Python
output, that claims no top-level module, cannot collide with other generated code in the process,
and does not tie the package to the protobuf release that it was built with.
"""

from importlib.resources import files
from typing import TYPE_CHECKING, Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

if TYPE_CHECKING:
    from .generated import *  # noqa: F403


def _load() -> list[Any]:
    """Publishes the package's names in this module and returns its RPCs' descriptors."""
    compiled = (files(__name__) / "generated" / "descriptors.binpb").read_bytes()
    pool = descriptor_pool.DescriptorPool()
    methods: list[Any] = []
    for source in descriptor_pb2.FileDescriptorSet.FromString(compiled).file:
        file = pool.AddSerializedFile(source.SerializeToString())
        if file.package != "viterbi.v1":
            continue
        for name, message in file.message_types_by_name.items():
            globals()[name] = message_factory.GetMessageClass(message)
        for name, enum in file.enum_types_by_name.items():
            globals()[name] = EnumTypeWrapper(enum)
            globals().update((value.name, value.number) for value in enum.values)
        for service in file.services_by_name.values():
            methods.extend(service.methods)
    return methods


_METHODS = _load()


def _serialized(request: Any) -> Any:
    return request if isinstance(request, bytes) else request.SerializeToString()


class Stubs:
    """The RPCs of both services on one channel, by name: `Stubs(channel).Decode(request)`.

    A request is a message or its bytes.
    """

    def __init__(self, channel: grpc.Channel) -> None:
        for method in _METHODS:
            bind = (
                channel.stream_stream if method.name == "StreamingDecode" else channel.unary_unary
            )
            call = bind(
                f"/{method.containing_service.full_name}/{method.name}",
                _serialized,
                message_factory.GetMessageClass(method.output_type).FromString,
            )
            setattr(self, method.name, call)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
