"""The servers that `tfload serve` starts. They are TensorFlow's own, on a guarded port."""

from typing import Any

import tensorflow as tf

from tfload.distribute.network import peers, ports
from tfload.distribute.network.cluster import Address
from tfload.runtime.cpus import available_cpus
from tfload.sources.images import served

_OPTION = "--listen {}"
VERSION: str = tf.__version__


def start(role: str, index: int, port: int, listen: str | None, dispatcher: Address | None) -> tuple[Any, Address]:
    """Start a server. Returns the object that keeps it alive, and the address at which others find it."""
    served.offer()
    address = ports.own_address(listen, port)
    service = tf.data.experimental.service
    if dispatcher:
        peer = peers.Peer(dispatcher, f"The dispatcher {dispatcher}")
        peer.connect("Start it with `tfload serve --role dispatcher`.", peers.STARTING_SECONDS)
        peer.data_workers()
        peer.close()
    with ports.guarded(address.port, listen, _OPTION):
        if role == "dispatcher":
            return service.DispatchServer(service.DispatcherConfig(address.port)), address
        if role == "data-worker":
            # A worker frees a finished pass only at its next heartbeat.
            config = service.WorkerConfig(str(dispatcher), str(address), address.port, heartbeat_interval_ms=1000)
            return service.WorkerServer(config), address
        cpus = available_cpus()
        config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=cpus, inter_op_parallelism_threads=max(2, cpus))
        # A coordinator tells each task of the others.
        return tf.distribute.Server({role: {index: str(address)}}, role, index, config=config), address
