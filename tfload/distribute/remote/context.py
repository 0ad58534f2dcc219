"""`tfload.remote`."""

import contextlib
import os
from collections.abc import Callable, Generator, Iterator
from typing import Any

import tensorflow as tf

from tfload.distribute import patching
from tfload.distribute.network import peers, ssh
from tfload.distribute.network.cluster import Address, is_loopback
from tfload.distribute.network.remote_session import ServerConnection
from tfload.distribute.remote import remote_dataset, remote_steps, routing
from tfload.distribute.remote.server_files import ServerFiles
from tfload.engine.dataset import wrapper
from tfload.engine.pipeline import Pipeline, chain_settings
from tfload.errors import OptionError, RemoteError, caller, warn
from tfload.runtime.memory import budget_bytes
from tfload.sources.filesystem import storage


class Server:
    """What `with tfload.remote(...) as server` gives.

    Attributes:
        version: The server's TensorFlow version, or None if it does not tell.
    """

    def __init__(self, router: routing.Router, closing: contextlib.ExitStack) -> None:
        self._router, self._closing = router, closing
        self.version = router.host.version

    def dataset(self, build: Callable[[], tf.data.Dataset]) -> tf.data.Dataset:
        """A Dataset whose files are on the server, and which runs there.

        >>> model.fit(server.dataset(lambda: tfload.from_fixed_records("/data/train.dat", shuffle=True)))

        Args:
            build: Makes the dataset, with tfload's file loaders or tf.data. Its paths are the server's.
        """
        router, place = self._router, "the server"
        if not callable(build):
            raise OptionError(f"{caller()}: give a function that makes the dataset, such as `lambda: tfload.from_...`.")
        self._require_open()
        with contextlib.closing(ServerFiles(router.host)) as files, storage.elsewhere(files):
            built = build()
        remote_dataset.portable_graph(built, place)
        data = remote_dataset.SerializedDataset(built, place)
        idle: list[remote_dataset.ElementFetcher] = []

        def one_pass() -> Generator[Any, None, None]:
            self._require_open()
            if not idle:
                session = self._closing.enter_context(contextlib.closing(router.host.session()))
                idle.append(remote_dataset.ElementFetcher(data, session))
            fetcher = idle.pop()
            try:
                yield from fetcher.one_pass(router.budget)
            finally:
                idle.append(fetcher)

        local = remote_dataset.local_dataset(data, one_pass)
        dataset = wrapper.sealed(Pipeline(local, int(built.cardinality()), chain_settings(own_threads=False)))
        remote_steps.on_server[dataset] = router, data
        router.was_used = True
        return dataset

    def _require_open(self) -> None:
        if self._router not in routing.blocks:
            raise RemoteError("The server's files can be read only inside its `with tfload.remote(...)` block.")


@contextlib.contextmanager
def remote(address: str, *, memory_budget: int | str | None = None, python: str | None = None) -> Iterator[Server]:
    """Inside the block, Keras's fit, evaluate and predict compute on a server. The model and its data stay here.

    >>> with tfload.remote("ssh://me@big-machine"):
    ...     model = build_and_compile()
    ...     model.fit(tfload.from_fixed_records("train.dat"), epochs=3)
    >>> model.save("model.keras")

    Args:
        address: "host:port" of `tfload serve` or of any tf.distribute.Server, or "ssh://user@host" to start one.
        memory_budget: For the batches that are on their way, on each side.
        python: With ssh, the path of the server's Python that has tfload.

    Raises:
        tfload.RemoteError: If the server is absent, is lost or cannot run the model.
    """
    budget = budget_bytes(memory_budget)
    if not tf.executing_eagerly():
        raise OptionError(f'{caller()}: tfload.remote is for Keras. In session code, use Session("grpc://host:port").')
    with contextlib.ExitStack() as stack:
        if isinstance(address, str) and address.startswith("ssh://"):
            target = stack.enter_context(ssh.tunnel(address, python))
        elif python is not None:
            raise OptionError(f"python={python!r} is for an ssh:// address. A running server has its Python already.")
        else:
            target = Address.parse(address)
        if is_loopback(target.host):
            # gRPC would send even this to a web proxy.
            exempt = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112
            exempt = f"{exempt},{target.host}" if exempt else target.host
            stack.enter_context(patching.environment_variable("no_grpc_proxy", exempt))
        peer = stack.enter_context(contextlib.closing(peers.Peer(target, f"The server {address}")))
        router = stack.enter_context(contextlib.closing(routing.Router(ServerConnection(peer), budget)))
        stack.enter_context(routing.routing_to(router))
        yield Server(router, stack)
        if not router.was_used:
            warn(
                f"Nothing ran on {address}. Only a Keras model's fit, evaluate and predict do, inside the block and "
                "in the thread that opened it."
            )
