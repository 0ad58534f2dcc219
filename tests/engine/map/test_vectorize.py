"""An op on a block against the same op on each row."""

import numpy as np
import pytest
import tensorflow as tf

from tfload.engine.map import vectorize

RAW = tf.raw_ops
# x is int32 [2, 3], f is float32 [2, 3], i is an int32 scalar below 2, and s is a string of two digits.
CASES = {
    **{
        name: lambda v, op=name: getattr(RAW, op)(x=v.x, y=v.i + 1)
        for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "FloorDiv", "FloorMod", "Div")
    },
    **{name: lambda v, op=name: getattr(RAW, op)(x=v.x, y=v.x[0] % 3) for name in ("LeftShift", "RightShift")},
    **{
        name: lambda v, op=name: getattr(RAW, op)(x=v.f[1, 2], y=tf.constant([[3.0], [7.0]]))
        for name in (
            "Add",
            "AddV2",
            "Sub",
            "Mul",
            "RealDiv",
            "Maximum",
            "Minimum",
            "Equal",
            "NotEqual",
            "Less",
            "LessEqual",
            "Greater",
            "GreaterEqual",
        )
    },
    **{
        name: lambda v, op=name: getattr(RAW, op)(x=v.f)
        for name in ("Abs", "Neg", "Floor", "Ceil", "Square", "Sign", "ZerosLike", "OnesLike", "IsNan")
    },
    **{
        name: lambda v, op=name: getattr(RAW, op)(input=v.x)
        for name in ("Identity", "Snapshot", "StopGradient", "AsString")
    },
    **{name: lambda v, op=name: getattr(RAW, op)(input=v.s) for name in ("StringStrip", "StringLength")},
    **{name: lambda v, op=name: getattr(RAW, op)(x=v.x > 4, y=v.i > 0) for name in ("LogicalAnd", "LogicalOr")},
    "LogicalNot": lambda v: ~(v.x > 4),
    "AddN": lambda v: tf.add_n([v.f, tf.fill([2, 3], 0.1), v.f]),
    "Relu": lambda v: tf.nn.relu(v.f),
    "Cast": lambda v: tf.cast(v.f, tf.int8),
    "DecodeRaw": lambda v: tf.io.decode_raw(v.s, tf.int16, little_endian=False),
    "DecodePaddedRaw": lambda v: tf.io.decode_raw(v.s, tf.uint8, fixed_length=3),
    "DecodeCSV": lambda v: tf.io.decode_csv(v.s, [[-1]], na_value="11")[0],
    "ParseExampleV2": lambda v: tf.io.parse_single_example(
        tf.strings.substr(v.s, 0, 0), {"a": tf.io.FixedLenFeature([2], tf.int64, [4, 5])}
    )["a"],
    "StringToNumber": lambda v: tf.strings.to_number(v.s),
    "StringToHashBucketFast": lambda v: tf.strings.to_hash_bucket_fast(v.s, 9),
    "StaticRegexReplace": lambda v: tf.strings.regex_replace(v.s, "1", "one"),
    "SelectV2": lambda v: tf.where(v.i > 0, v.x, [7, 8, 9]),
    "Pack": lambda v: tf.stack([v.x[0], tf.constant([7, 8, 9])], -1),
    "Reshape": lambda v: tf.reshape(v.x, [-1, 2]),
    "Slice": lambda v: tf.slice(v.x, [1, 1], [-1, 2]),
    "StridedSlice": lambda v: v.x[-1, None, ..., ::-2],
    "Transpose": lambda v: tf.transpose(v.x),
    "ExpandDims": lambda v: tf.expand_dims(v.x, -2),
    "Squeeze": lambda v: tf.squeeze(v.x[None, :, :1], [0, -1]),
    "Unpack": lambda v: tf.unstack(v.x, axis=-1)[2],
    "Split": lambda v: tf.split(v.x, 2)[1],
    "SplitV": lambda v: tf.split(v.x, [1, -1], -1)[1],
    "ConcatV2": lambda v: tf.concat([v.x, [[1], [2]], v.x], -1),
    "ReverseV2": lambda v: tf.reverse(v.x, [0]),
    "OneHot": lambda v: tf.one_hot(v.x, 4, axis=0),
    "EnsureShape": lambda v: tf.ensure_shape(v.x, [2, None]),
    "Pad": lambda v: tf.pad(v.x, [[1, 0], [0, 2]]),
    "GatherV2": lambda v: tf.gather([[1, 2], [3, 4]], v.i),
    "GatherV2 of a row": lambda v: tf.gather(v.x, [1, 1, 0]),
}


class Example:
    def __init__(self):
        self.x, self.i = tf.compat.v1.placeholder(tf.int32, [2, 3]), tf.compat.v1.placeholder(tf.int32, [])
        self.f, self.s = tf.compat.v1.placeholder(tf.float32, [2, 3]), tf.compat.v1.placeholder(tf.string, [])

    def feed(self, seed):
        rng = np.random.default_rng(seed)
        return {
            self.x: rng.integers(-9, 9, (2, 3)),
            self.i: seed % 2,
            self.f: rng.normal(0, 9, (2, 3)),
            self.s: f"1{seed}",
        }


def varying_inputs(op):
    return [tensor.op.type == "Placeholder" or any(varying_inputs(tensor.op)) for tensor in op.inputs]


def test_every_listed_op_has_a_case():
    assert CASES.keys() >= vectorize._AS_THEY_ARE | vectorize._ANY_INPUT | vectorize._FIRST_INPUT


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_block_gives_its_rows_results(name):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        example = Example()
        op = CASES[name](example).op
        varying = varying_inputs(op)
        assert op.type == name.split()[0] and vectorize.supports(op, varying)
        blocks = [
            tf.compat.v1.placeholder(tensor.dtype, [None, *tensor.shape]) if varies else tensor
            for tensor, varies in zip(op.inputs, varying, strict=True)
        ]
        outputs = vectorize.apply(op, blocks, varying)
        for count in (1, 2, 3):  # Some equal to a dimension, where a wrong broadcast would pass.
            inputs, expected = zip(
                *(session.run([list(op.inputs), op.outputs], example.feed(n)) for n in range(count)), strict=True
            )
            feed = {
                block: [np.asarray(row[at]).tolist() for row in inputs]
                for at, block in enumerate(blocks)
                if varying[at]
            }
            for at, found in enumerate(session.run(outputs, feed)):
                assert found.tolist() == [np.asarray(row[at], found.dtype).tolist() for row in expected]


@pytest.mark.parametrize(
    "build",
    [
        lambda v: tf.random.shuffle(v.x),
        lambda v: tf.reduce_sum(v.f),
        lambda v: tf.squeeze(v.x[None]),
        lambda v: tf.gather(v.x, v.i),
        lambda v: tf.transpose(v.x, [-1, -2]),
        lambda v: tf.slice(v.x, [v.i, 0], [1, 1]),
        lambda v: tf.io.parse_single_example(v.s, {"a": tf.io.FixedLenSequenceFeature([], tf.int64, True)})["a"],
        lambda v: tf.io.parse_single_example(v.s, {"a": tf.io.VarLenFeature(tf.int64)})["a"].values,
    ],
)
def test_what_a_block_could_change_is_left_alone(build):
    with tf.Graph().as_default():
        op = build(Example()).op
        assert not vectorize.supports(op, varying_inputs(op))
