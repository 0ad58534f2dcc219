"""The TensorBoard callback for graph mode, where tf-keras's own cannot be put in a list of callbacks."""

import warnings
from typing import Any

from tfload.legacy.old_keras import package
from tfload.runtime.keras import tf_keras_internals

keras = package.current()


class TensorBoard(tf_keras_internals.TensorBoardHooks, keras.callbacks.TensorBoard):  # type: ignore[name-defined, misc]
    embeddings_freq: int

    def __init__(self, *arguments: Any, profile_batch: int = 0, **keywords: Any) -> None:
        super().__init__(*arguments, profile_batch=profile_batch, **keywords)
        if self.embeddings_freq and self.embeddings_data is None:
            warnings.warn(
                "TensorBoard logs no embeddings. Give it embeddings_data, as Keras needs since 2.2.", stacklevel=2
            )
            self.embeddings_freq = 0
