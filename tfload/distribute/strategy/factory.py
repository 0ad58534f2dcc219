"""`tfload.strategy`."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfload.distribute.network import peers, ports
from tfload.distribute.network.cluster import Address, Cluster, is_loopback
from tfload.errors import OptionError, RemoteError

_OPTION = 'listen="{}"'
_DEVICES = re.compile(r"(cpu|gpu)(?::([1-9][0-9]*))?", re.IGNORECASE)
_FIRST = "Call tfload.strategy at the top of the program, before any tensor, model or dataset is made."
# TensorFlow allows one cluster in a process.
_strategies: dict[str, tf.distribute.Strategy] = {}


def strategy(
    spec: str | Mapping[str, Sequence[str]] | None = None, *, task: str | None = None, listen: str | None = None
) -> tf.distribute.Strategy:
    """The tf.distribute strategy that fits a description. Call it before TensorFlow runs anything.

    >>> with tfload.strategy("worker=a:2222,b:2222", task="worker:0", listen="a").scope():
    ...     model = build_and_compile()
    >>> tfload.fit(model, data, epochs=3)

    Args:
        spec: "gpu" for all of this machine's GPUs, or "gpu:2" or "cpu:2" for that many devices. A cluster, as
            "worker=a:2222,b:2222" or a dict, trains synchronously; with "ps=c:2222" too, through parameter servers.
            None takes the cluster in TF_CONFIG, or else all GPUs if there are several, or else one device.
        task: Which of a cluster's tasks this process is. With parameter servers it is the chief.
        listen: This machine's address, at which the others may reach it. There is no authentication.

    Raises:
        tfload.Error: If the description is wrong, a server is absent, or a port cannot be kept closed.
    """
    if isinstance(spec, Mapping) or (isinstance(spec, str) and "=" in spec):
        cluster: Cluster | None = Cluster.parse(spec, task)
    elif spec is None and task is None:
        cluster = Cluster.from_environment()
    elif isinstance(spec, str) and task is None and (match := _DEVICES.fullmatch(spec)):
        return _mirrored(match[1].upper(), int(match[2] or 0))
    else:
        description = repr(spec) if task is None else f"{spec!r} with task={task!r}"
        raise OptionError(
            f'{description} is not a strategy. Give "gpu", "cpu:2", or a cluster such as "worker=a:2222,b:2222".'
        )
    if cluster is None or cluster.is_evaluator:
        has_several_gpus = len(tf.config.get_visible_devices("GPU")) > 1
        return _mirrored("GPU", 0) if has_several_gpus else tf.distribute.get_strategy()
    if (joined := _strategies.get(repr(cluster))) is None:
        if _strategies:
            raise OptionError("This process has joined another cluster already. Start a new one for this cluster.")
        remote = [address for address in cluster.addresses if not is_loopback(address.host)]
        if remote and listen is None:
            raise OptionError(
                f"The cluster has {remote[0]}, and other machines cannot reach this process's port. If you trust the "
                'network, pass listen="this machine\'s address": the port has no authentication.'
            )
        make = _parameter_server if cluster.jobs.get("ps") else _multi_worker
        joined = _strategies[repr(cluster)] = make(cluster, listen)
    return joined


def _mirrored(kind: str, count: int) -> tf.distribute.Strategy:
    physical = tf.config.get_visible_devices(kind)
    if kind == "CPU" and count > 1 and not tf.config.get_logical_device_configuration(physical[0]):
        try:
            tf.config.set_logical_device_configuration(physical[0], [tf.config.LogicalDeviceConfiguration()] * count)
        except RuntimeError:
            raise OptionError(f"TensorFlow has started with one CPU device. {_FIRST}") from None
    devices = tf.config.list_logical_devices(kind)
    if len(devices) < max(count, 1):
        remedy = "`tfload doctor` says why." if kind == "GPU" else _FIRST
        raise OptionError(f"TensorFlow has {len(devices)} {kind} devices, which is too few. {remedy}")
    return tf.distribute.MirroredStrategy([device.name for device in devices[: count or None]])


def _multi_worker(cluster: Cluster, listen: str | None) -> tf.distribute.Strategy:
    if cluster.own_address is None or cluster.task is None or cluster.task[0] not in ("chief", "worker"):
        raise OptionError('Each worker runs this program, and has to say which it is. Pass task="worker:0" and so on.')
    cluster.publish()
    try:
        with ports.guarded(cluster.own_address.port, listen, _OPTION):
            return tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError as error:
        if "program startup" not in str(error):
            raise
        raise OptionError(f"TensorFlow has started without this cluster. {_FIRST}") from None
    except tf.errors.OpError as error:
        raise RemoteError(
            f"The workers did not all meet ({error.message}). Start each with the same cluster."
        ) from None


def _parameter_server(cluster: Cluster, listen: str | None) -> tf.distribute.Strategy:
    if cluster.task not in (None, ("chief", 0)):
        raise OptionError("With parameter servers only the chief runs this program. On the others, run `tfload serve`.")
    if not cluster.jobs.get("worker"):
        raise OptionError('The cluster has no worker. Write it as "worker=a:2222,b:2222 ps=c:2222".')
    for job in ("ps", "worker"):
        for peer in job_peers(cluster.for_training(), job):
            peer.connect(
                f"Start it with `tfload serve --role {job} --port {peer.address.port}`.", peers.STARTING_SECONDS
            )
            peer.task()
            peer.close()
    # The others dial back, and TensorFlow would tell them "localhost".
    chief = cluster.jobs.get("chief") or {0: ports.own_address(listen)}
    cluster = dataclasses.replace(cluster, jobs={**cluster.jobs, "chief": chief}, task=("chief", 0))
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster.for_training()), task_type="chief", task_id=0, rpc_layer="grpc"
    )
    with ports.guarded(chief[0].port, listen, _OPTION):
        return tf.distribute.ParameterServerStrategy(resolver)


def job_peers(cluster: Mapping[str, Sequence[str]], job: str) -> list[peers.Peer]:
    return [peers.Peer(Address.parse(address), f"The {job} {address}") for address in cluster[job]]
