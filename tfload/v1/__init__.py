"""TF1's input API under its own names and signatures, running on tf.data with no queue threads.

A producer and a reader only describe a stream (`plan`). A batch call finds the graph between its inputs and
the readers (`subgraph`), and turns the whole into a Dataset (`lowering`). Whatever cannot be converted
exactly stays on TensorFlow's own queues and says so (`fallback`), or is refused.
"""

from tfload.v1.batching import batch, shuffle_batch
from tfload.v1.producers import string_input_producer
from tfload.v1.readers import FixedLengthRecordReader
from tfload.v1.runners import start_queue_runners

__all__ = ["FixedLengthRecordReader", "batch", "shuffle_batch", "start_queue_runners", "string_input_producer"]
