import io
import struct

import google_crc32c
import numpy as np
from PIL import Image

from tests.support import write
from tfload.inspection import dispatch
from tfload.inspection.request import InspectOptions

POINTS = "x:float32[2],label:int32"


def points(count=500, order="<"):
    random = np.random.default_rng(0)
    records = np.zeros(count, [("x", f"{order}f4", 2), ("label", f"{order}i4")])
    records["x"], records["label"] = random.normal(size=(count, 2)), random.integers(10, size=count)
    return records


def look(path, data=None, *arguments, **options):
    """The report on a file, which is written first if there is data."""
    return dispatch.inspect(
        InspectOptions(str(path) if data is None else write(path, data), *arguments, **options)
    ).report


def kinds(report):
    return [finding.kind for finding in report.findings]


def npy_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def png_bytes(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def framed(records):
    def checked(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    return b"".join(checked(struct.pack("<Q", len(record))) + checked(record) for record in records)


def example(**features):
    """Serialised by TensorFlow, which is the oracle for the descriptor."""
    import tensorflow as tf

    result = tf.train.Example()
    for name, values in features.items():
        kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
        getattr(result.features.feature[name], kind).value.extend(values)
    return result.SerializeToString()


def run_call(call):
    import tensorflow as tf

    import tfload

    names = {"tf": tf, "tfload": tfload}
    exec(call, names)
    return names["data"]
