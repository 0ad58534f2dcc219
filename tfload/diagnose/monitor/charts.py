"""The charts, as an event file. tf.summary needs TensorBoard installed, and differs between graphs and eager code."""

import os
import secrets
import time
from collections.abc import Mapping

import tensorflow as tf

from tfload.errors import OptionError

DESCRIPTIONS = {
    "input/wait_share": (
        "The part of the time that training stood waiting for a batch. Near 0, the input keeps up, and only the model "
        "can be made faster. At 0.5, perfect input would double the speed."
    ),
    "input/examples_per_second": "Examples trained on in a second. Validation and the first step do not count.",
    "input/buffer_fill": (
        "How full this buffer was just after a step. Near 1, the stages before it keep up. Near 0, they are the "
        "slower side, and a larger buffer will not help. A shuffling queue counts only what is above its minimum."
    ),
    "memory/used_mib": "Memory of this process and its workers, in MiB. Mapped files and the GPU's do not count.",
    "memory/share_of_limit": "That memory, over all that the container or machine has. Near 1, the process is killed.",
    "memory/share_of_budget": (
        "Growth since the first step, over the `memory_budget` of all tfload's loaders. It should level off below 1. "
        "Above 1, something else is growing, such as the model, a cache or a list of results."
    ),
    "memory/growth_per_epoch_mib": (
        "MiB by which memory grew in each epoch, against the epoch's number. Buffers fill in the first. "
        "A value that then stays above 0 is a leak."
    ),
}


class Charts:
    def __init__(self, log_dir: str) -> None:
        folder = os.path.join(log_dir, "tfload")
        try:
            tf.io.gfile.makedirs(folder)
            name = f"events.out.tfevents.{int(time.time())}.{secrets.token_hex(4)}"
            self._file = tf.io.TFRecordWriter(os.path.join(folder, name))
            self._write(file_version="brain.Event:2")
        except tf.errors.OpError as error:
            raise OptionError(f"log_dir={log_dir!r} cannot be written: {error.message}. Name another folder.") from None

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        summary = tf.compat.v1.Summary()
        for tag, number in values.items():
            value = summary.value.add(tag=tag)
            value.tensor.dtype = tf.float32.as_datatype_enum
            value.tensor.float_val.append(number)
            value.metadata.plugin_data.plugin_name = "scalars"
            value.metadata.summary_description = DESCRIPTIONS["/".join(tag.split("/")[:2])]
        self._write(step=step, summary=summary)

    def verdict(self, step: int, text: str) -> None:
        summary = tf.compat.v1.Summary()
        # Indented, so that a name in it is not read as Markdown.
        block = "".join(f"    {line}\n" for line in text.splitlines())
        value = summary.value.add(tag="verdict", tensor=tf.make_tensor_proto(block))
        value.metadata.plugin_data.plugin_name = "text"
        value.metadata.summary_description = "What limits the speed of this run, and what to change."
        self._write(step=step, summary=summary)

    def close(self) -> None:
        self._file.close()

    def _write(self, **fields: object) -> None:
        self._file.write(tf.compat.v1.Event(wall_time=time.time(), **fields).SerializeToString())
        self._file.flush()
