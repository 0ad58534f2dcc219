"""The `tfload` command. Exit status: 0 fine, 1 findings that need a person, 2 it could not do its job."""

import typer

from tfload.cli.inspect import inspect
from tfload.cli.migrate import migrate

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(migrate)
app.command()(inspect)


@app.callback()
def _about() -> None:
    """Run TensorFlow 1 input code on fast, memory-bounded tf.data pipelines."""


def main() -> None:
    app(prog_name="tfload")
