"""Functions of networkx that gave or took matrices. Today's give arrays, on which `*` is not the matrix product."""

import importlib
from typing import Any

import numpy as np


def _sparse(name: str, *arguments: Any, **keywords: Any) -> Any:
    array = getattr(importlib.import_module("networkx"), name)(*arguments, **keywords)
    return getattr(importlib.import_module("scipy.sparse"), f"{array.format}_matrix")(array)


def adjacency_matrix(G: Any, nodelist: Any = None, weight: Any = "weight") -> Any:
    return _sparse("adjacency_matrix", G, nodelist, weight=weight)


def laplacian_matrix(*arguments: Any, **keywords: Any) -> Any:
    return _sparse("laplacian_matrix", *arguments, **keywords)


def normalized_laplacian_matrix(*arguments: Any, **keywords: Any) -> Any:
    return _sparse("normalized_laplacian_matrix", *arguments, **keywords)


def to_scipy_sparse_matrix(*arguments: Any, **keywords: Any) -> Any:
    return _sparse("to_scipy_sparse_array", *arguments, **keywords)


def to_numpy_matrix(*arguments: Any, **keywords: Any) -> Any:
    return np.asmatrix(importlib.import_module("networkx").to_numpy_array(*arguments, **keywords))


def connected_component_subgraphs(G: Any) -> Any:
    return (G.subgraph(nodes).copy() for nodes in importlib.import_module("networkx").connected_components(G))
