"""A server's files, for the loaders to measure at the call. A stock server has only TensorFlow's ops to do that."""

import contextlib
import glob
import os
import posixpath
import re
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
import tensorflow as tf

from tfload.distribute.network.remote_session import ServerConnection, server_message
from tfload.runtime import tf_internals
from tfload.sources.filesystem.storage.store import Status, open_in_ranges

_SIZE = re.compile(r"body length (\d+) bytes|Dataset was empty")


class ServerFiles:
    """A Store whose files are on a server."""

    def __init__(self, host: ServerConnection) -> None:
        self._host, self._session = host, host.session()
        self._sizes: dict[str, int] = {}

        def first_byte(name: tf.Tensor) -> tf.Tensor:
            return tf.data.FixedLengthRecordDataset(name, 1, buffer_size=1).take(1).get_single_element()

        with self._session.graph.as_default():
            self._names = tf.compat.v1.placeholder(tf.string, [None])
            self._matches = tf.io.matching_files(self._names)
            self._too_short = tf.data.FixedLengthRecordDataset(self._names, 2**62).get_single_element()
            self._whole = tf.strings.length(tf.io.read_file(self._names[0]))
            self._lengths, self._starts = self._bytes_read(tf.io.read_file), self._bytes_read(first_byte)

    def _bytes_read(self, read: Callable[[tf.Tensor], tf.Tensor]) -> Any:
        """Tensors of the names on which `read` works, and of its results' lengths. The empty name is always there."""
        names = tf.data.Dataset.from_tensor_slices(self._names)
        measure = tf.autograph.experimental.do_not_convert(lambda name: (name, tf.strings.length(read(name))))
        lengths = tf.data.Dataset.from_tensors(("", 0)).concatenate(names.map(measure, 16).ignore_errors())
        return lengths.batch(tf.size(self._names, tf.int64) + 1).get_single_element()

    def close(self) -> None:
        self._session.close()

    def _ask(self, question: Any, names: list[str]) -> Any:
        try:
            return self._session.run(question, {self._names: np.array(list(map(os.fsencode, names)), object)})
        except tf.errors.OpError as error:
            raise _as_os_error(error) from None

    def status(self, path: str) -> Status:
        """The file's size. No op gives that, but a reader names it as it refuses a file that is not whole records."""
        if path not in self._sizes:
            try:
                self._ask(self._too_short, [path])
            except OSError as error:
                if not (match := _SIZE.search(str(error))):
                    raise
                self._sizes[path] = int(match[1] or 0)
        return Status(self._sizes[path])

    def measure(self, paths: list[str]) -> None:
        """Learn many sizes at once, by reading the files on the server. A request for each would take longer."""
        if paths:
            lengths = zip(*self._ask(self._lengths, paths), strict=True)
            self._sizes.update((os.fsdecode(name), int(size)) for name, size in lengths)

    def open(self, path: str, known: Status | None) -> BinaryIO:
        return open_in_ranges(self, path, known, self._read)

    def _read(self, path: str, start: int, stop: int) -> bytes:
        # The name is part of the op, so each read has a graph of its own.
        with contextlib.closing(self._host.session()) as session:
            with session.graph.as_default(), tf.device("CPU:0"):
                mapped = tf.raw_ops.ImmutableConst(dtype=tf.uint8, shape=[stop], memory_region_name=os.fsencode(path))
                piece = tf.slice(tf_internals.never_fold(mapped), np.array([start]), np.array([stop - start]))
            try:
                return session.run(piece).tobytes()
            except tf.errors.OpError as error:
                raise _as_os_error(error) from None

    def is_folder(self, path: str) -> bool:
        if path.strip("/.") and not self._glob([glob.escape(path.rstrip("/"))]):
            raise FileNotFoundError(f"on the server: there is no {path}")
        return self._with_kinds([path])[0][1]

    def children(self, folder: str) -> list[tuple[str, bool]]:
        paths = self._glob([posixpath.join(glob.escape(folder), "*")])
        return [(posixpath.basename(path), is_folder) for path, is_folder in self._with_kinds(paths)]

    def _with_kinds(self, paths: list[str]) -> list[tuple[str, bool]]:
        """Each path, and whether it is a folder. Only those that have no first byte need a closer look."""
        files = set(map(os.fsdecode, self._ask(self._starts, paths)[0]))
        return [(path, path not in files and self._is_folder(path)) for path in paths]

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
    return kind(f"on the server: {server_message(error).strip().splitlines()[0]}")
