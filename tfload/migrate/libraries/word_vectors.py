"""What gensim 4 has renamed in Word2Vec, or moved to the model's `wv`."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Dotted
from tfload.migrate.text.lists import Arguments
from tfload.migrate.text.source import Edit

_KEYWORDS = {"size": "vector_size", "iter": "epochs"}
_RENAMED = {"vocab": "key_to_index", "index2word": "index_to_key", "syn0": "vectors"}
_MOVED = (*_RENAMED, "most_similar", "similarity", "doesnt_match", "similar_by_word", "save_word2vec_format")


def changes(module: Module) -> Iterator[Edit]:
    if not usage.program_imports(module, "gensim"):
        return
    source = module.source
    for call in usage.calls_named(module, "Word2Vec", "FastText"):
        arguments = Arguments(source, call)
        if module.target(call.func).startswith("gensim."):
            yield from (
                arguments.name(keyword, _KEYWORDS[keyword.arg]) for keyword in call.keywords if keyword.arg in _KEYWORDS
            )
    lookups = [subscript.value for subscript in module.names.nodes(ast.Subscript)]
    tests = (test for test in module.names.nodes(ast.Compare) if isinstance(test.ops[-1], ast.In | ast.NotIn))
    lookups += [test.comparators[-1] for test in tests]
    lookups += [node.value for name in _MOVED for node in module.attributes.get(name, ())]
    for node in lookups:
        if _kind(module, node) == "model":
            yield from source.wrap(source.span(node), "", ".wv")
    for old, new in _RENAMED.items():
        for node in module.attributes.get(old, ()):
            # An entry of `vocab` was an object, and is now its index.
            is_entry = old == "vocab" and isinstance(module.names.parent.get(node), ast.Subscript)
            if not is_entry and (getattr(node.value, "attr", "") == "wv" or _kind(module, node.value)):
                yield source.rename(node, new)


def _kind(module: Module, node: ast.expr) -> str:
    """Whether the source shows it to be a whole "model", its "vectors", or neither."""
    home, values = sources.values_of(module, node) if isinstance(node, Dotted) else (module, [])
    makers = [home.target(getattr(value, "func", node)) for value in values]
    if not makers or not all(maker.startswith("gensim.") for maker in makers):
        return ""
    if all(maker.endswith(("Word2Vec", "Word2Vec.load", "FastText", "FastText.load")) for maker in makers):
        return "model"
    return "vectors" if all("KeyedVectors" in maker or "load_word2vec_format" in maker for maker in makers) else ""
