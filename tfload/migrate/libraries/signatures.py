"""Arguments that are renamed, required, or taken by name alone now."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.libraries import RULE, calls_to_mend
from tfload.migrate.libraries.successors import successor
from tfload.migrate.python2 import guards, sets
from tfload.migrate.text.lists import Arguments, argument_of, constant, has_keyword
from tfload.migrate.text.source import Edit

# How many arguments may still come by position, and the names of those after them.
_BY_NAME = {
    "compute_class_weight": (1, "classes y"),
    **dict.fromkeys(("KFold", "StratifiedKFold"), (1, "shuffle random_state")),
    "confusion_matrix": (2, "labels sample_weight"),
    "classification_report": (2, "labels target_names sample_weight digits"),
    **dict.fromkeys(("f1_score", "precision_score", "recall_score"), (2, "labels pos_label average")),
    "precision_recall_fscore_support": (2, "beta labels pos_label average"),
    "roc_curve": (2, "pos_label sample_weight"),
    "roc_auc_score": (2, "average sample_weight"),
    "accuracy_score": (2, "normalize sample_weight"),
    "label_binarize": (1, "classes"),
    "normalize": (2, "axis"),
    "concat": (1, "axis join"),
    "read_csv": (1, "sep"),
}
_RENAMED = {
    "OneHotEncoder": {"sparse": "sparse_output"},
    "TSNE": {"n_iter": "max_iter"},
    "AgglomerativeClustering": {"affinity": "metric"},
    "imread": {"as_grey": "as_gray"},
    "read_excel": {"sheetname": "sheet_name"},
    "reshape": {"newshape": "shape"},
    **{name: {"interpolation": "method"} for name in ("percentile", "quantile", "nanpercentile")},
    "grid": {"b": "visible"},
}
_DROPPED = {"KMeans": ("n_jobs", "precompute_distances"), "GridSearchCV": ("iid",), "RandomizedSearchCV": ("iid",)}
_DROPPED |= {"use": ("warn",), **dict.fromkeys(("load", "loads", "dump", "dumps"), ("encoding",))}
_PACKAGES = ("sklearn.", "pandas.", "skimage.", "numpy.", "matplotlib.", "json.")


def changes(module: Module) -> Iterator[Edit]:
    for call in usage.calls_named(module, *_BY_NAME, *_RENAMED, *_DROPPED):
        target = module.target(call.func)
        is_known = (successor(target) or target).startswith(_PACKAGES) and target != "numpy.load"
        if is_known and not module.silenced(call, RULE):
            yield from _signature(module, call)
    yield from _changed_values(module)
    for call in calls_to_mend(module, "yaml.load", "yaml.load_all"):
        if len(call.args) == 1 and not call.keywords:
            yield Arguments(module.source, call).append(f"Loader={writing.spell(module, 'yaml.Loader', call)}")
    for call in calls_to_mend(module, "imageio.imwrite", "imageio.imsave", "skimage.io.imsave"):
        image = call.args[1] if len(call.args) == 2 else None
        is_kept = image and re.search(r"(?i)uint8|as_image|ubyte|\.tiff?\b|\.exr\b", module.source.text_of(call))
        if image and not is_kept:
            yield from writing.wrap(module, image, "as_image")
    for call in usage.calls_to(module, "random.sample"):
        population = call.args[0] if call.args else None
        if population and usage.last_name(population) in ("keys", "items", "values") and not guards.is_python2(module):
            yield from writing.wrap(module, population, "builtins.list")
        elif population and sets.is_set(module, population):
            yield from writing.wrap(module, population, "stable_order")


def _changed_values(module: Module) -> Iterator[Edit]:
    source = module.source
    for call in usage.calls_to(module, "sklearn.preprocessing.MinMaxScaler"):
        bounds = argument_of(call, "feature_range", 0)
        if isinstance(bounds, ast.List):
            yield from writing.wrap(module, bounds, "builtins.tuple")
    for call in usage.calls_to(module, "scipy.stats.mode"):
        if not has_keyword(call, "keepdims"):
            yield Arguments(source, call).append("keepdims=True")
    for call in usage.calls_to(module, "cgi.escape"):
        if len(call.args) == 1 and not call.keywords:
            yield Arguments(source, call).append("quote=False")
    for call in [*usage.calls_to(module, "codecs.open", "io.open"), *usage.builtin_calls(module, "open")]:
        mode = argument_of(call, "mode", 1)
        is_replaced = guards.is_python2(module) and usage.builtin(module, call)
        if mode and constant(mode) in ("rU", "U") and not is_replaced:
            yield source.replace(mode, '"r"')
    # Python 2's ended a value at " ;", and let a later option replace an earlier one.
    for call in usage.calls_named(module, "ConfigParser", "RawConfigParser", "SafeConfigParser"):
        if module.target(call.func).startswith("ConfigParser.") and not call.keywords and guards.is_open(module, call):
            yield Arguments(source, call).append('inline_comment_prefixes=";"', "strict=False")


def _signature(module: Module, call: ast.Call) -> Iterator[Edit]:
    name, arguments = usage.last_name(call), Arguments(module.source, call)
    if arguments.is_unpacked:
        return
    count, names = _BY_NAME.get(name, (len(call.args), ""))
    by_name = dict(zip(names.split(), call.args[count:], strict=False))
    unwanted = [keyword for key, keyword in arguments.keywords.items() if key in _DROPPED.get(name, ())]
    # A seed without a shuffle had no effect, and is refused.
    shuffle = arguments.get("shuffle", 1)
    is_unshuffled = name.endswith("KFold") and (shuffle is None or not constant(shuffle))
    if is_unshuffled and "random_state" in arguments.keywords:
        unwanted.append(arguments.keywords["random_state"])
    for argument in unwanted:
        module.take(arguments.spans[argument])
    yield from arguments.remove(*unwanted)
    if len(by_name) == len(call.args[count:]):
        yield from (arguments.name(argument, key) for key, argument in by_name.items())
    yield from module.source.rename_keywords(call, _RENAMED.get(name, {}))
    classes = argument_of(call, "classes", 1) if name == "compute_class_weight" else None
    if classes and usage.last_name(classes) not in ("unique", "array", "asarray", "arange"):
        yield from writing.wrap(module, classes, "numpy.asarray")
    spaces = arguments.keywords.get("delim_whitespace")
    if spaces and constant(spaces) is True:
        yield module.source.replace(spaces, r'sep=r"\s+"')
