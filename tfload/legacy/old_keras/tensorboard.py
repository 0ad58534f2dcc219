"""The TensorBoard callback for graph mode, where tf-keras's own cannot be put in a list of callbacks."""

from typing import Any

from tfload.legacy.old_keras import package
from tfload.runtime import tf_keras_internals

keras = package.current()


class TensorBoard(tf_keras_internals.TensorBoardHooks, keras.callbacks.TensorBoard):  # type: ignore[name-defined, misc]
    def __init__(self, *arguments: Any, profile_batch: int = 0, **keywords: Any) -> None:
        super().__init__(*arguments, **{"profile_batch": profile_batch, **keywords})
