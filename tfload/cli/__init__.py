"""The `tfload` command. Exit status: 0 fine, 1 findings that need a person, 2 it could not do its job."""

import atexit
import gc
import sys

import typer

from tfload.cli.doctor import doctor
from tfload.cli.inspect import inspect
from tfload.cli.migrate import migrate
from tfload.cli.serve import serve
from tfload.cli.tune import tune
from tfload.cli.verify import verify

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(migrate)
app.command()(verify)
app.command()(inspect)
app.command()(doctor)
# Options after the first word of the command are the command's own.
app.command(context_settings={"allow_interspersed_args": False})(tune)
app.command()(serve)


@app.callback()
def _about() -> None:
    """Run TensorFlow 1 input code on fast, memory-bounded tf.data pipelines."""


def main() -> None:
    if sys.argv[1:2] == ["migrate"]:
        # The trees live to the end, and searching them for cycles, at exit too, would take a third of the time.
        gc.disable()
        atexit.register(gc.freeze)
    app(prog_name="tfload")
