"""Drop-ins for the input helpers of slim. Datasets and decoders stay slim's own, from the tf-slim package."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfload.errors import caller
from tfload.runtime import tf_internals
from tfload.v1.api import readers
from tfload.v1.api.producers import string_input_producer
from tfload.v1.api.runners import QueueRunner, add_queue_runner
from tfload.v1.api.stand_in import QueueStandIn
from tfload.v1.graph import fallback, plan
from tfload.v1.wiring import Wiring


def mend_slim() -> None:
    """Make the tf-slim package work. Its decoders, layers and training loop use names that TensorFlow has moved.

    >>> import tf_slim as slim
    >>> mend_slim()
    """
    tf_internals.restore_names_for_slim()


def parallel_read(
    data_sources: Any,
    reader_class: Any,
    num_epochs: int | None = None,
    num_readers: int = 4,
    reader_kwargs: dict[str, Any] | None = None,
    shuffle: bool = True,
    dtypes: Any = None,
    capacity: int = 256,
    min_after_dequeue: int = 128,
    seed: int | None = None,
    scope: str | None = None,
) -> Any:
    """slim.parallel_reader.parallel_read. `reader_class` may be TensorFlow's or tfload's.

    >>> key, serialized = parallel_read("train-*.tfrecord", TFRecordReader)
    """
    fallback.require_graph_mode("parallel_read")
    if dtypes is not None and list(map(tf.as_dtype, dtypes)) != [tf.string] * 2:
        raise TypeError(f"dtypes must be [tf.string, tf.string], not {dtypes!r}.")
    name = getattr(reader_class, "__name__", "")
    if getattr(tf.compat.v1, name, None) is reader_class:
        reader_class = getattr(readers, name, reader_class)
    with tf.name_scope(scope or "parallel_read"):
        files = string_input_producer(_files(data_sources), num_epochs, shuffle, seed, name="filenames")
        records = [tuple(reader_class(**reader_kwargs or {}).read(files)) for _ in range(num_readers)]
        # Unlike slim's, the queue knows that they are scalars.
        types, shapes = [tf.string] * 2, [(), ()]

        def real() -> Any:
            if shuffle:
                return tf.queue.RandomShuffleQueue(
                    capacity, min_after_dequeue, types, shapes, seed=seed, name="common_queue"
                )
            return tf.queue.FIFOQueue(capacity, types, shapes, name="common_queue")

        seeds = plan.seeds_or_none(*tf.compat.v1.get_seed(seed))
        pool = plan.Pool(min_after_dequeue, max(capacity, min_after_dequeue + 1), seeds) if shuffle else None
        node = plan.Queue((tf.TensorSpec([], tf.string),) * 2, list(map(plan.Feed, records)), f"at {caller()}", pool)
        return _filled(node, "parallel_read", real, capacity).dequeue()


def _files(sources: Any) -> list[str]:
    if isinstance(sources, list | tuple):
        files = [file for source in sources for file in _files(source)]
    else:
        files = tf.io.gfile.glob(sources) if any(sign in sources for sign in "*?[") else [sources]
    if not files:
        raise ValueError(f"No data files found in {sources}")
    return files


def prefetch_queue(
    tensors: Any,
    capacity: int = 8,
    num_threads: int = 1,
    dynamic_pad: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """slim.prefetch_queue.prefetch_queue.

    >>> images, labels = prefetch_queue(batch([image, label], 32)).dequeue()
    """
    fallback.require_graph_mode("prefetch_queue")
    keys = sorted(tensors) if isinstance(tensors, dict) else None
    values = tuple(tensors if keys is None else map(tensors.get, keys))
    types, shapes = [value.dtype.base_dtype for value in values], [value.shape for value in values]
    call = {"capacity": capacity, "dtypes": types, "shapes": shapes, "names": keys, "shared_name": shared_name}
    kind = tf.queue.PaddingFIFOQueue if dynamic_pad else tf.queue.FIFOQueue
    fallback.dry_run(kind, call)
    node = plan.Queue(
        tuple(map(tf.TensorSpec, shapes, types)), [plan.Feed(values, threads=num_threads)], f"at {caller()}"
    )
    with tf.name_scope(name or "prefetch_queue"):
        return _filled(node, "prefetch_queue", lambda: kind(**call), capacity, keys, shared_name is not None)


def _filled(
    node: plan.Queue, kind: str, make: Any, capacity: int, keys: Sequence[str] | None = None, shared: bool = False
) -> Any:
    def original() -> Any:
        queue = make()
        fill = tf.cast(queue.size(), tf.float32) / capacity
        tf.compat.v1.summary.scalar(f"fraction_of_{capacity}_full", fill)
        values = [dict(zip(keys, feed.values, strict=True)) if keys else feed.values for feed in node.feeds]
        add_queue_runner(QueueRunner(queue, list(map(queue.enqueue, values)) * node.feeds[0].threads))
        return queue

    try:
        if shared:
            raise fallback.NotConvertible("it has a shared_name")
        Wiring.of().require_portable(node.feeds)
    except fallback.NotConvertible as reason:
        Wiring.of().announce(kind, reason)
        return original()
    return QueueStandIn(node, kind, original, keys)


class DatasetDataProvider:
    """slim.dataset_data_provider.DatasetDataProvider.

    >>> image, label = DatasetDataProvider(dataset, num_readers=4).get(["image", "label"])
    """

    def __init__(
        self,
        dataset: Any,
        num_readers: int = 1,
        reader_kwargs: dict[str, Any] | None = None,
        shuffle: bool = True,
        num_epochs: int | None = None,
        common_queue_capacity: int = 256,
        common_queue_min: int = 128,
        record_key: str = "record_key",
        seed: int | None = None,
        scope: str | None = None,
    ) -> None:
        reading = (dataset.data_sources, dataset.reader, num_epochs, num_readers, reader_kwargs, shuffle, None)
        key, record = parallel_read(*reading, common_queue_capacity, common_queue_min, seed, scope)
        names = dataset.decoder.list_items()
        if record_key in names:
            raise ValueError(f"record_key={record_key!r} is also the name of one of the dataset's items.")
        self._items = {**dict(zip(names, dataset.decoder.decode(record, names), strict=True)), record_key: key}
        self._samples = dataset.num_samples

    def get(self, items: Sequence[str]) -> list[Any]:
        if not isinstance(items, list | tuple) or not set(items) <= self._items.keys():
            raise ValueError(f"items={items!r} is not valid. Give a list of some of {list(self._items)}.")
        return [self._items[item] for item in items]

    def list_items(self) -> Any:
        return self._items.keys()

    def num_samples(self) -> Any:
        return self._samples
