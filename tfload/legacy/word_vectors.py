"""gensim 3's `vocab`, for an object that may or may not be gensim's."""

import types
from collections.abc import Iterator, Mapping
from typing import Any


def vocab(owner: Any) -> Any:
    """`owner.vocab`. For gensim's vectors or model, it maps each word to an entry with an `index` and a `count`."""
    vectors = getattr(owner, "wv", owner)
    if hasattr(vectors, "key_to_index"):
        return _WordEntries(vectors)
    return owner.vocab


class _WordEntries(Mapping[str, Any]):
    def __init__(self, vectors: Any) -> None:
        self._vectors = vectors

    def __getitem__(self, word: str) -> Any:
        index = self._vectors.key_to_index[word]
        return types.SimpleNamespace(index=index, count=self._vectors.get_vecattr(word, "count"))

    def __contains__(self, word: object) -> bool:
        return word in self._vectors.key_to_index

    def __iter__(self) -> Iterator[str]:
        return iter(self._vectors.key_to_index)

    def __len__(self) -> int:
        return len(self._vectors.key_to_index)
