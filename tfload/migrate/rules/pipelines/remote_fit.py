"""Report a Keras fit that follows experimental_connect_to_host, and still trains on this machine."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.text.source import Level, Note

NAME = "remote-fit"

_CONNECTING = ("config.experimental_connect_to_host", "contrib.eager.connect_to_remote_host")
_MESSAGE = (
    "Connecting to a host moves no work to it, so the fit on line {line} trains locally. Build and fit the model "
    'inside `with tfload.remote("host:port"):`, or inside `with tf.device("/job:worker"):`.'
)


def check(module: Module) -> Iterator[Note]:
    for call in module.calls(*_CONNECTING):
        local = [fit for fit, _ in module.method_calls("fit", "fit_generator") if not _is_placed(module, fit)]
        if local:
            yield module.source.note(call, NAME, _MESSAGE.format(line=local[0].lineno), Level.RESULTS)


def _is_placed(module: Module, fit: ast.Call) -> bool:
    blocks = (node for node in module.names.ancestors(fit) if isinstance(node, ast.With))
    opened = [item.context_expr for block in blocks for item in block.items if isinstance(item.context_expr, ast.Call)]
    return bool(module.method_calls("scope")) or any(
        module.target(call.func) == "tfload.remote" or module.tf_name(call.func) == "device" for call in opened
    )
