"""A server's files, for the loaders to measure at the call. A stock server has only TensorFlow's ops to do that."""

import contextlib
import glob
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.distribute.link import Host, cause
from tfload.pipeline import private

_SIZE = re.compile(r"body length (\d+) bytes|Dataset was empty")


class ServerFiles:
    def __init__(self, host: Host) -> None:
        self._host, self._link = host, host.link()
        self._sizes: dict[str, int] = {}

        def first_byte(name: tf.Tensor) -> tf.Tensor:
            return tf.data.FixedLengthRecordDataset(name, 1, buffer_size=1).take(1).get_single_element()

        with self._link.graph.as_default():
            self._names = tf.compat.v1.placeholder(tf.string, [None])
            self._matches = tf.io.matching_files(self._names)
            self._too_short = tf.data.FixedLengthRecordDataset(self._names, 2**62).get_single_element()
            self._whole = tf.strings.length(tf.io.read_file(self._names[0]))
            self._lengths, self._starts = self._of_each(tf.io.read_file), self._of_each(first_byte)

    def _of_each(self, read: Callable[[tf.Tensor], tf.Tensor]) -> Any:
        """The names that can be read, and how much was. The empty name is always there."""
        names = tf.data.Dataset.from_tensor_slices(self._names)
        measure = tf.autograph.experimental.do_not_convert(lambda name: (name, tf.strings.length(read(name))))
        found = tf.data.Dataset.from_tensors(("", 0)).concatenate(names.map(measure, 16).ignore_errors())
        return found.batch(tf.size(self._names, tf.int64) + 1).get_single_element()

    def close(self) -> None:
        self._link.close()

    def _ask(self, question: Any, names: list[str]) -> Any:
        try:
            return self._link.run(question, {self._names: np.array(list(map(os.fsencode, names)), object)})
        except tf.errors.OpError as error:
            raise _as_os_error(error) from None

    def size(self, path: str) -> int:
        """No op gives it, but a reader names it as it refuses a file that is not whole records."""
        if path not in self._sizes:
            try:
                self._ask(self._too_short, [path])
            except OSError as error:
                if not (found := _SIZE.search(str(error))):
                    raise
                self._sizes[path] = int(found[1] or 0)
        return self._sizes[path]

    def read(self, path: str, start: int, stop: int) -> bytes:
        # The name is part of the op, so each read has a graph of its own.
        with contextlib.closing(self._host.link()) as link:
            with link.graph.as_default(), tf.device("CPU:0"):
                mapped = tf.raw_ops.ImmutableConst(dtype=tf.uint8, shape=[stop], memory_region_name=os.fsencode(path))
                piece = tf.slice(private.never_fold(mapped), np.array([start]), np.array([stop - start]))
            try:
                return link.run(piece).tobytes()
            except tf.errors.OpError as error:
                raise _as_os_error(error) from None

    def matching(self, pattern: str) -> list[str]:
        names = self._glob([glob.escape(pattern)])
        if not names and "**" in pattern:
            raise OSError("on a server, ** does not reach into subfolders, so write a * for each level")
        names = names or self._glob([pattern])
        files = set(map(os.fsdecode, self._ask(self._starts, names)[0]))
        return [name for name in names if name in files or not self._is_folder(name)]

    def below(self, folder: str) -> list[str]:
        """Reads each file once, on the server, since a question for each would take longer."""
        files, folders = list[str](), [folder]
        while names := self._glob([f"{glob.escape(name)}/*" for name in folders]):
            found = zip(*self._ask(self._lengths, names), strict=True)
            self._sizes.update((os.fsdecode(name), int(size)) for name, size in found)
            folders = [name for name in names if name not in self._sizes and self._is_folder(name)]
            files += set(names) - set(folders)
        return files

    def _is_folder(self, name: str) -> bool:
        try:
            self._ask(self._whole, [name])
        except OSError as error:
            return "Is a directory" in str(error)
        return False

    def _glob(self, patterns: list[str]) -> list[str]:
        try:
            return list(map(os.fsdecode, self._ask(self._matches, patterns))) if patterns else []
        except FileNotFoundError:
            return []


def _as_os_error(error: tf.errors.OpError) -> OSError:
    kind = FileNotFoundError if isinstance(error, tf.errors.NotFoundError) else OSError
    return kind(f"on the server: {cause(error).strip().splitlines()[0]}")
