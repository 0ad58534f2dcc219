"""tf.contrib.learn.preprocessing.VocabularyProcessor."""

import collections
import pickle
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

# A run of capitals, the part of CamelCase before another capital, or a plain word.
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z][a-z]+(?=[A-Z])|['\w\-]+")


def tokenizer(iterator: Iterable[str]) -> Iterator[list[str]]:
    return map(_WORD.findall, iterator)


class CategoricalVocabulary:
    """Numbers words as they come, from 1. The attributes have their old names, as programs and saved files use them."""

    def __init__(self, unknown_token: str = "<UNK>", support_reverse: bool = True) -> None:
        self._unknown_token, self._freeze = unknown_token, False
        self._mapping, self._reverse_mapping = {unknown_token: 0}, [unknown_token]
        self._freq: dict[str, int] = collections.defaultdict(int)

    def __len__(self) -> int:
        return len(self._mapping)

    def freeze(self, freeze: bool = True) -> None:
        self._freeze = freeze

    def get(self, category: str) -> int:
        if category not in self._mapping and not self._freeze:
            self._mapping[category] = len(self._mapping)
            self._reverse_mapping.append(category)
        return self._mapping.get(category, 0)

    def add(self, category: str, count: int = 1) -> None:
        if self.get(category):
            self._freq[category] += count

    def trim(self, min_frequency: int, max_frequency: int = -1) -> None:
        """Keep the words whose count is between the two, and number them from the commonest."""
        counts = sorted(self._freq.items(), key=lambda pair: (-pair[1], pair[0]))
        kept = [word for word, count in counts if count > min_frequency and not 0 < max_frequency <= count]
        self._reverse_mapping = [self._unknown_token, *kept]
        self._mapping = {word: number for number, word in enumerate(self._reverse_mapping)}
        self._freq = collections.defaultdict(int, {word: self._freq[word] for word in kept})

    def reverse(self, class_id: int) -> str:
        return self._reverse_mapping[class_id]


class VocabularyProcessor:
    """From texts to rows of word numbers, cut or padded to one length."""

    def __init__(
        self, max_document_length: int, min_frequency: int = 0, vocabulary: Any = None, tokenizer_fn: Any = None
    ) -> None:
        self.max_document_length, self.min_frequency = max_document_length, min_frequency
        self.vocabulary_, self._tokenizer = vocabulary or CategoricalVocabulary(), tokenizer_fn or tokenizer

    def fit(self, raw_documents: Iterable[str], unused_y: Any = None) -> "VocabularyProcessor":
        for words in self._tokenizer(raw_documents):
            for word in words:
                self.vocabulary_.add(word)
        if self.min_frequency > 0:
            self.vocabulary_.trim(self.min_frequency)
        self.vocabulary_.freeze()
        return self

    def fit_transform(self, raw_documents: Iterable[str], unused_y: Any = None) -> Iterator[Any]:
        return self.fit(raw_documents).transform(raw_documents)

    def transform(self, raw_documents: Iterable[str]) -> Iterator[Any]:
        for words in self._tokenizer(raw_documents):
            row = np.zeros(self.max_document_length, np.int64)
            for place, word in zip(range(len(row)), words, strict=False):
                row[place] = self.vocabulary_.get(word)
            yield row

    def reverse(self, documents: Iterable[Iterable[int]]) -> Iterator[str]:
        return (" ".join(map(self.vocabulary_.reverse, row)) for row in documents)

    def save(self, filename: str) -> None:
        with open(filename, "wb") as file:
            pickle.dump(self, file)

    @classmethod
    def restore(cls, filename: str) -> "VocabularyProcessor":
        """It also opens what TensorFlow's own class saved. The file is a pickle, so it has to be trusted."""
        with open(filename, "rb") as file:
            return _Unpickler(file, encoding="utf-8").load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(__name__ if module.startswith("tensorflow.contrib.learn") else module, name)
