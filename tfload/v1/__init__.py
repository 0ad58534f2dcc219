"""TF1's input API under its own names and signatures, running on tf.data with no queue threads.

Whatever cannot be converted exactly stays on TensorFlow's own queues and says so, or is refused.
"""

from tfload.v1.api.batching import (
    batch,
    batch_join,
    maybe_batch,
    maybe_batch_join,
    maybe_shuffle_batch,
    maybe_shuffle_batch_join,
    shuffle_batch,
    shuffle_batch_join,
)
from tfload.v1.api.bucketing import bucket_by_sequence_length
from tfload.v1.api.meta_graph import import_meta_graph
from tfload.v1.api.producers import (
    input_producer,
    limit_epochs,
    match_filenames_once,
    range_input_producer,
    slice_input_producer,
    string_input_producer,
)
from tfload.v1.api.queues import FIFOQueue, PaddingFIFOQueue, RandomShuffleQueue
from tfload.v1.api.readers import (
    FixedLengthRecordReader,
    IdentityReader,
    TextLineReader,
    TFRecordReader,
    WholeFileReader,
)
from tfload.v1.api.runners import QueueRunner, add_queue_runner, start_queue_runners
from tfload.v1.api.slim import DatasetDataProvider, mend_slim, parallel_read, prefetch_queue

__all__ = [
    "DatasetDataProvider",
    "FIFOQueue",
    "FixedLengthRecordReader",
    "IdentityReader",
    "PaddingFIFOQueue",
    "QueueRunner",
    "RandomShuffleQueue",
    "TFRecordReader",
    "TextLineReader",
    "WholeFileReader",
    "add_queue_runner",
    "batch",
    "batch_join",
    "bucket_by_sequence_length",
    "import_meta_graph",
    "input_producer",
    "limit_epochs",
    "match_filenames_once",
    "maybe_batch",
    "maybe_batch_join",
    "maybe_shuffle_batch",
    "maybe_shuffle_batch_join",
    "mend_slim",
    "parallel_read",
    "prefetch_queue",
    "range_input_producer",
    "shuffle_batch",
    "shuffle_batch_join",
    "slice_input_producer",
    "start_queue_runners",
    "string_input_producer",
]
