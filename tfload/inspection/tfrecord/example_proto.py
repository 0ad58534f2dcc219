"""tf.train.Example, described to protobuf here so that TensorFlow need not be imported."""

import functools
from typing import Any

from google.protobuf import (  # type: ignore[import-untyped, unused-ignore]
    descriptor_pb2,
    descriptor_pool,
    message,
    message_factory,
)

# Each field is its name, type and whether it repeats; they are numbered from 1.
_MESSAGES = {
    "BytesList": [("value", "bytes", True)],
    "FloatList": [("value", "float", True)],
    "Int64List": [("value", "int64", True)],
    "Feature": [("bytes", "BytesList", False), ("float32", "FloatList", False), ("int64", "Int64List", False)],
    # A map is a list of entries on the wire. Keys as bytes keep one that is not UTF-8 from failing the record.
    "Entry": [("key", "bytes", False), ("value", "Feature", False)],
    "Features": [("feature", "Entry", True)],
    # The second field is SequenceExample's.
    "Example": [("features", "Features", False), ("feature_lists", "bytes", False)],
}


@functools.cache
def _example_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="tfload_example.proto", package="tfload", syntax="proto3")
    for name, fields in _MESSAGES.items():
        described = file.message_type.add(name=name)
        for number, (field_name, kind, repeats) in enumerate(fields, 1):
            field = described.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if repeats else field.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".tfload.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            if name == "Feature":
                field.oneof_index = 0
        if name == "Feature":
            described.oneof_decl.add(name="kind")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("tfload.Example"))


def decode(record: bytes) -> tuple[dict[bytes, tuple[str, Any]], bool] | None:
    """Each feature's type and values, and whether feature lists follow. None if this is no Example."""
    try:
        example = _example_class().FromString(record)
    except message.DecodeError:
        return None
    # Protobuf passes over fields that it does not know, so other bytes can decode to nothing.
    if record and not example.HasField("features") and not example.feature_lists:
        return None
    features = {}
    for entry in example.features.feature:
        feature = entry.value
        if kind := feature.WhichOneof("kind"):
            features[entry.key] = kind, getattr(feature, kind).value
    return features, bool(example.feature_lists)
