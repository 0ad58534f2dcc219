"""`tfload serve`."""

import enum
import os
import signal
import sys
import threading
import warnings
from typing import Annotated

import typer

from tfload.cli import output
from tfload.distribute.network.cluster import Address, Cluster
from tfload.errors import Error, OptionError


class Role(str, enum.Enum):
    WORKER = "worker"
    PS = "ps"
    DISPATCHER = "dispatcher"
    DATA_WORKER = "data-worker"


def serve(
    role: Annotated[Role | None, typer.Option(help="What to be.", show_default="worker, or as TF_CONFIG says")] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="0 takes a free one.", show_default="2222, or as TF_CONFIG says"),
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Accept other machines at this address. There is NO authentication."),
    ] = None,
    dispatcher: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The one that a data-worker joins.")
    ] = None,
    until_input_ends: Annotated[bool, typer.Option("--until-input-ends", hidden=True)] = False,
) -> None:
    """Run a server for tfload.remote, a parameter-server cluster or tfload.via_service, until Ctrl-C.

    It accepts only this machine, unless you pass --listen.
    """
    # TensorFlow holds the interpreter for long stretches, and there is nothing to save.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from tfload.distribute.network import ssh

    if until_input_ends:
        threading.Thread(target=_end_with_input, args=[ssh.ORPHAN_SECONDS], daemon=True).start()
    warnings.showwarning = lambda message, *_, **__: typer.echo(f"warning: {message}", err=True)
    try:
        job = role.value if role else "worker"
        index, default_port = 0, 2222
        cluster = None if role or until_input_ends else Cluster.from_environment()
        if cluster and cluster.task and cluster.own_address and cluster.task[0] in ("worker", "ps"):
            job, index = cluster.task
            default_port = cluster.own_address.port
        if (role is Role.DATA_WORKER) != (dispatcher is not None):
            raise OptionError("--role data-worker and --dispatcher HOST:PORT go together. Give both or neither.")
        dispatcher_address = None if dispatcher is None else Address.parse(dispatcher)
        port = default_port if port is None else port
        from tfload.distribute import serving

        _server, address = serving.start(job, index, port, listen, dispatcher_address)
    except Error as error:
        output.print_errors([error])
        raise typer.Exit(2) from None
    typer.echo(f"tfload {job} {ssh.READY} {address}, with TensorFlow {serving.VERSION}.")
    threading.Event().wait()


def _end_with_input(patience: float) -> None:
    """Exit when standard input closes, or stays silent for `patience` seconds: the ssh client is gone."""
    while True:
        timer = threading.Timer(patience, os._exit, [0])
        timer.start()
        if not os.read(sys.stdin.fileno(), 4096):
            os._exit(0)
        timer.cancel()
