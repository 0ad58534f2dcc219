"""The TensorBoard callback for graph mode, where tf-keras's own cannot be put in a list of callbacks."""

from typing import Any

from tfload.legacy.old_keras import package

keras = package.current()


class TensorBoard(keras.callbacks.TensorBoard):  # type: ignore[name-defined, misc]
    def __init__(self, *arguments: Any, profile_batch: int = 0, **keywords: Any) -> None:
        super().__init__(*arguments, profile_batch=profile_batch, **keywords)

    def _implements_train_batch_hooks(self) -> bool:
        return True

    def _write_custom_summaries(self, step: int, logs: Any = None) -> None:
        """An epoch's values had no prefix."""
        super()._write_custom_summaries(step, {name.removeprefix("epoch_"): value for name, value in logs.items()})
