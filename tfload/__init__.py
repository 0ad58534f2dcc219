"""Fast, memory-bounded tf.data pipelines for TensorFlow 1 input code.

Names load on first use, so `import tfload` does not import TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING

from tfload.errors import (
    ConversionError,
    DataError,
    Error,
    LayoutError,
    MemoryBudgetError,
    OptionError,
    RemoteError,
    WorkerError,
)

__all__ = [
    "Augment",
    "BackupAndRestore",
    "ConversionError",
    "DataError",
    "Error",
    "LayoutError",
    "MemoryBudgetError",
    "Monitor",
    "OptionError",
    "RemoteError",
    "WorkerError",
    "explain",
    "fit",
    "from_arrays",
    "from_files",
    "from_fixed_records",
    "from_generator",
    "from_images",
    "from_queue_pipeline",
    "from_sequence",
    "from_table",
    "from_text_lines",
    "from_tfrecords",
    "get_next",
    "legacy",
    "remote",
    "steps_for",
    "strategy",
    "tune_threads",
    "v1",
    "via_service",
    "write_fixed_records",
]

_HOMES = {
    "Augment": "tfload.sources.images.augment",
    "BackupAndRestore": "tfload.distribute.backup.callback",
    "Monitor": "tfload.diagnose.monitor.callback",
    "explain": "tfload.engine.explain",
    "fit": "tfload.distribute.strategy.fit",
    "from_arrays": "tfload.loaders",
    "from_table": "tfload.loaders",
    "from_fixed_records": "tfload.loaders",
    "from_generator": "tfload.loaders",
    "from_images": "tfload.loaders",
    "from_queue_pipeline": "tfload.v1.api.eager",
    "from_sequence": "tfload.loaders",
    "from_files": "tfload.loaders",
    "from_text_lines": "tfload.loaders",
    "from_tfrecords": "tfload.loaders",
    "get_next": "tfload.v1.api.given",
    "remote": "tfload.distribute.remote.context",
    "steps_for": "tfload.sources.python.steps",
    "strategy": "tfload.distribute.strategy.factory",
    "tune_threads": "tfload.diagnose.threads",
    "via_service": "tfload.distribute.data_service",
    "write_fixed_records": "tfload.sources.fixed_length.write",
}

if TYPE_CHECKING:
    from tfload import legacy, v1
    from tfload.diagnose.monitor.callback import Monitor
    from tfload.diagnose.threads import tune_threads
    from tfload.distribute.backup.callback import BackupAndRestore
    from tfload.distribute.data_service import via_service
    from tfload.distribute.remote.context import remote
    from tfload.distribute.strategy.factory import strategy
    from tfload.distribute.strategy.fit import fit
    from tfload.engine.explain import explain
    from tfload.loaders import (
        from_arrays,
        from_files,
        from_fixed_records,
        from_generator,
        from_images,
        from_sequence,
        from_table,
        from_text_lines,
        from_tfrecords,
    )
    from tfload.sources.fixed_length.write import write_fixed_records
    from tfload.sources.images.augment import Augment
    from tfload.sources.python.steps import steps_for
    from tfload.v1.api.eager import from_queue_pipeline
    from tfload.v1.api.given import get_next
else:

    def __getattr__(name: str) -> object:
        if name in ("legacy", "v1"):
            return importlib.import_module(f"tfload.{name}")
        if name in _HOMES:
            return getattr(importlib.import_module(_HOMES[name]), name)
        raise AttributeError(f"module 'tfload' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)
