"""A request is understood whole, or refused."""

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse
from harness import raw
from harness.serving import TINY, chunk, failure, with_sticky
from viterbi_client import proto

FILES = {proto.DecodeRequest.DESCRIPTOR.file, proto.ListModelsRequest.DESCRIPTOR.file}
METHODS = {
    method.name: method
    for file in FILES
    for service in file.services_by_name.values()
    for method in service.methods
}
REMEDY = ", which this server does not know; upgrade the server, or leave the field out"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def integer_field(number, value):
    return varint(number << 3) + varint(value)


def message_field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def faults(message):
    """(bytes, complaint) for an unknown field in `message` and in each below it, and each enum."""
    yield integer_field(999, 1), " has a field with number 999"
    for field in message.fields:
        if field.enum_type:
            complaint = f".{field.name} (field number {field.number}) has the value 77"
            yield integer_field(field.number, 77), complaint
        elif field.message_type:
            # Only a list has an empty list for its default. Its third entry has the fault.
            repeated = field.default_value == []
            before = message_field(field.number, b"") * (2 if repeated else 0)
            place = f".{field.name}[2]" if repeated else f".{field.name}"
            for content, complaint in faults(field.message_type):
                yield before + message_field(field.number, content), place + complaint


def call(server, method, *messages):
    path = f"/{METHODS[method].containing_service.full_name}/{method}"
    return server.channel().stream_stream(path)(iter(messages), timeout=30)


@pytest.mark.parametrize("method", sorted(METHODS))
def test_an_unknown_field_or_enum_value_is_refused_at_every_place(server, method):
    request = METHODS[method].input_type
    for content, complaint in faults(request):
        error = failure(list, call(server, method, content))
        assert error.code == grpc.StatusCode.INVALID_ARGUMENT.value[0]
        assert (error.reason, error.message) == ("UNKNOWN_FIELD", request.name + complaint + REMEDY)


def test_a_known_number_with_another_type_is_refused(server):
    message = TINY.SerializeToString() + raw.field(2, b"1")
    error = failure(list, call(with_sticky(server), "Decode", message))
    assert "number 2 and another type than `version`" in error.message


def test_each_message_of_a_stream_is_checked(server):
    config = proto.StreamingDecodeRequest(config={"model": "sticky"}).SerializeToString()
    good = chunk([0, 0, 0]).SerializeToString()
    bad = good + message_field(2, integer_field(999, 1))
    replies = call(with_sticky(server), "StreamingDecode", config, good, bad)
    assert proto.StreamingDecodeResponse.FromString(next(replies)).steps_received == 3
    assert failure(next, replies).message.startswith("StreamingDecodeRequest.chunk has a field")


def test_health_and_reflection_ignore_unknown_fields(server):
    unknown = integer_field(999, 1)
    health = server.channel().unary_unary("/grpc.health.v1.Health/Check")(unknown)
    assert HealthCheckResponse.FromString(health).status == HealthCheckResponse.SERVING
    request = ServerReflectionRequest(list_services="*").SerializeToString() + unknown
    path = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    [reply] = server.channel().stream_stream(path)(iter([request]))
    assert ServerReflectionResponse.FromString(reply).list_services_response.service
