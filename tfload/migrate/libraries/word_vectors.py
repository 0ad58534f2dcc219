"""What gensim 4 has renamed in Word2Vec, or moved to the model's `wv`."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import dotted
from tfload.migrate.editing import writing
from tfload.migrate.text.source import Edit

_KEYWORDS = {"size": "vector_size", "iter": "epochs"}
_RENAMED = {"vocab": "key_to_index", "index2word": "index_to_key", "syn0": "vectors"}
_MOVED = (*_RENAMED, "most_similar", "similarity", "doesnt_match", "similar_by_word", "save_word2vec_format")


def changes(module: Module) -> Iterator[Edit]:
    if not usage.program_imports(module, "gensim"):
        return
    source = module.source
    for call in usage.calls_named(module, "Word2Vec", "FastText"):
        if module.target(call.func).startswith("gensim."):
            yield from source.rename_keywords(call, _KEYWORDS)
    lookups = [subscript.value for subscript in module.names.nodes(ast.Subscript)]
    tests = (test for test in module.names.nodes(ast.Compare) if isinstance(test.ops[-1], ast.In | ast.NotIn))
    lookups += [test.comparators[-1] for test in tests]
    lookups += [node.value for name in _MOVED for node in module.attributes.get(name, ())]
    for node in lookups:
        if _kind(module, node) == "model":
            yield from source.wrap(source.span(node), "", ".wv")
    for old, new in _RENAMED.items():
        for node in module.attributes.get(old, ()):
            is_gensims = getattr(node.value, "attr", "") == "wv" or _kind(module, node.value)
            if old == "vocab" and not (is_gensims and _is_only_keys(module, node)):
                if isinstance(node.ctx, ast.Load) and (is_gensims or _may_be_gensims(module, node.value)):
                    yield from writing.attribute_as_function(module, node, "vocab")
            elif is_gensims:
                yield source.rename(node, new)


def _is_only_keys(module: Module, vocab: ast.Attribute) -> bool:
    """Whether its entries are left unread. One was an object, and is now its index."""
    parent = module.names.parent[vocab]
    is_counted = usage.builtin(module, parent) in ("len", "list", "set", "sorted", "enumerate")
    is_searched = isinstance(parent, ast.Compare | ast.For | ast.comprehension)
    return is_counted or is_searched or usage.attribute_of(module, vocab) == "keys"


def _may_be_gensims(module: Module, node: ast.expr) -> bool:
    """Whether it is a parameter, or is sometimes given what a call returns."""
    if dotted(node) == ["self"]:
        return False
    _, values = sources.values_of(module, node)
    return any(value is None or isinstance(value, ast.Call) for value in values)


def _kind(module: Module, node: ast.expr) -> str:
    """Whether the source shows it to be a whole "model", its "vectors", or neither."""
    home, values = sources.values_of(module, node)
    makers = [home.target(getattr(value, "func", node)) for value in values]
    if not makers or not all(maker.startswith("gensim.") for maker in makers):
        return ""
    if all(maker.endswith(("Word2Vec", "Word2Vec.load", "FastText", "FastText.load")) for maker in makers):
        return "model"
    return "vectors" if all("KeyedVectors" in maker or "load_word2vec_format" in maker for maker in makers) else ""
