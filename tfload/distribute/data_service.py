"""`tfload.via_service`."""

import contextlib
import dataclasses
import time
from collections.abc import Generator
from typing import Any

import tensorflow as tf

from tfload.distribute.network import peers
from tfload.distribute.network.cluster import Address
from tfload.distribute.network.remote_session import RemoteSession
from tfload.distribute.remote import remote_dataset
from tfload.distribute.strategy import sharding
from tfload.distribute.worker_heartbeat import WorkerHeartbeat
from tfload.engine import pipeline
from tfload.engine.dataset import recipes, wrapper
from tfload.errors import OptionError, RemoteError, caller, warn
from tfload.runtime.memory import budget_bytes

_PLACE = "the data workers"
# TensorFlow splits the elements of a source. That is right if there is one, and nothing after it counts elements.
_SOURCES = ("TensorSlice", "Range")
_STAGES = (
    *("Map", "ParallelMap", "FlatMap", "Interleave", "ParallelInterleave", "Filter", "IgnoreErrors", "Shuffle"),
    *("Batch", "ParallelBatch", "PaddedBatch", "Unbatch", "Rebatch", "Repeat", "Prefetch", "Options"),
)


def via_service(dataset: tf.data.Dataset, address: str, *, memory_budget: int | str | None = None) -> tf.data.Dataset:
    """The same examples, once in each pass, but read and parsed by the data workers of a tf.data service.

    >>> data = tfload.from_files("/shared/photos", decode, shuffle=True)
    >>> model.fit(tfload.via_service(data, "dispatcher:5050"), epochs=3)

    Args:
        dataset: From a file loader, or any that does not call Python. The workers need its files at the same paths.
        address: The dispatcher's "host:port".
        memory_budget: For the batches that have arrived here. A loader's own holds on each worker.

    Raises:
        tfload.RemoteError: If the dispatcher or a worker is absent, or is lost during a pass.
    """
    budget, graph = budget_bytes(memory_budget), remote_dataset.portable_graph(dataset, _PLACE)
    dispatcher = peers.Peer(Address.parse(address), f"The dispatcher {address}")
    dispatcher.connect("Start it with `tfload serve --role dispatcher`.")
    deadline = time.monotonic() + peers.ABSENT_SECONDS
    while not (workers := dispatcher.data_workers()):
        if time.monotonic() > deadline:
            raise RemoteError(
                f"{dispatcher.name} has no workers. Start some with "
                f"`tfload serve --role data-worker --port 0 --dispatcher {address}`."
            )
        time.sleep(0.2)
    WorkerHeartbeat(dispatcher).close()
    work, length, repeat = _splittable(dataset, graph, len(workers))
    service = tf.data.experimental.service
    registered = peers.background(lambda: service.register_dataset(str(dispatcher.address), work, None))
    name = peers.wait(registered, dispatcher.check)
    # Each request that is outstanding holds a batch.
    served = service.from_dataset_id(
        service.ShardingPolicy.DYNAMIC,
        str(dispatcher.address),
        name,
        work.element_spec,
        max_outstanding_requests=2 * len(workers),
    )
    data = remote_dataset.SerializedDataset(pipeline.without_autotuning(served), _PLACE)

    def one_pass() -> Generator[Any, None, None]:
        with contextlib.closing(WorkerHeartbeat(dispatcher)) as heartbeat:
            session = RemoteSession("", None, heartbeat.check, explain=lambda _: heartbeat.check(now=True))
            with contextlib.closing(session):
                for element in remote_dataset.ElementFetcher(data, session).one_pass(budget):
                    heartbeat.check()
                    yield element
            heartbeat.check(now=True)

    settings = pipeline.chain_settings(sharding.declines_sharding(dataset), own_threads=False)
    local = remote_dataset.local_dataset(data, one_pass)
    if length != tf.data.UNKNOWN_CARDINALITY:
        local = local.apply(tf.data.experimental.assert_cardinality(length))
    local = local.repeat(repeat)
    return wrapper.sealed(pipeline.Pipeline(local, int(local.cardinality()), settings))


def _splittable(dataset: tf.data.Dataset, graph: Any, workers: int) -> tuple[tf.data.Dataset, int, int | None]:
    """A Dataset whose source TensorFlow may split among the workers, its length, and how often to read it."""
    if recipe := recipes.of(dataset):
        options = recipe.options
        if options.start_step or options.first_epoch:
            raise OptionError(
                f"{caller()}: data workers deliver in no fixed order, so start_step cannot hold. Drop it."
            )
        # A worker starts each pass anew, so a seed would give all passes one order.
        whole = dataclasses.replace(options, repeat=1, unrepeatable=True, is_portable=True)
        shards = [options.shard] if options.shard else [(index, workers) for index in range(workers)]
        pieces = [recipe.build(dataclasses.replace(whole, shard=shard)).batches for shard in shards]
        lengths = [int(piece.cardinality()) for piece in pieces]
        length = sum(lengths) if min(lengths) >= 0 else min(lengths)
        return _one_after_another(pieces), length, options.repeat
    if _can_be_split(graph):
        is_endless = dataset.cardinality() == tf.data.INFINITE_CARDINALITY
        length = tf.data.INFINITE_CARDINALITY if is_endless else tf.data.UNKNOWN_CARDINALITY
        return dataset, length, 1
    if workers > 1:
        warn(
            "This dataset cannot be divided without changing its examples, so one data worker runs all of it. Give a "
            "loader's own result, with transform= in place of map, or a plain chain from one list, such as of files."
        )
    return _one_after_another([dataset]), int(dataset.cardinality()), 1


def _one_after_another(pieces: list[tf.data.Dataset]) -> tf.data.Dataset:
    same = tf.autograph.experimental.do_not_convert(lambda piece: piece)
    work = tf.data.Dataset.from_tensor_slices(pieces).flat_map(same)
    return pipeline.without_autotuning(work).with_options(pipeline.chain_settings())


def _can_be_split(graph: Any) -> bool:
    stages = [node for node in graph.node if "Dataset" in node.op]
    if any(b"tfload_" in node.attr["metadata"].s for node in stages if "metadata" in node.attr):
        return False
    # Each worker would drop a remainder of its own. The flag is a batching op's last input.
    kept = {node.name for node in graph.node if node.op == "Const" and _is_false(node.attr["value"].tensor)}
    if any("batch" in node.op.lower() and "Unbatch" not in node.op and node.input[-1] not in kept for node in stages):
        return False
    names = [node.op.partition("Dataset")[0] for node in stages]
    return sum(name in _SOURCES for name in names) == 1 and set(names) <= {*_SOURCES, *_STAGES}


def _is_false(constant: Any) -> bool:
    return bool(constant.dtype == tf.bool and not tf.make_ndarray(constant).any())
