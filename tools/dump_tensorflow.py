"""Print TensorFlow 1's private names, each with its public one if it had one, and contrib's names for public things."""

import importlib
import json
import pkgutil

from tensorflow.python.util import tf_decorator, tf_export

PACKAGES = (
    "client",
    "framework",
    "layers",
    "lib.io",
    "ops",
    "ops.losses",
    "platform",
    "summary",
    "tools",
    "training",
    "util",
)
CONTRIB = ("data", "distributions", "eager", "framework", "lookup", "nn", "rnn", "signal", "training", "util")


def main():
    names, twins = {}, {}
    for package in PACKAGES:
        for _, last, _ in pkgutil.iter_modules(importlib.import_module("tensorflow.python." + package).__path__):
            path = "python." + package + "." + last
            if last.startswith("gen_") or "test" in last or "benchmark" in last:
                continue
            try:
                module = importlib.import_module("tensorflow." + path)
            except Exception:  # It needs another package, or defines a flag twice.
                continue
            names[path] = ""
            for name, member in list(vars(module).items()):
                if callable(member) and getattr(member, "__module__", "").startswith("tensorflow"):
                    public = tf_export.get_v1_names(tf_decorator.unwrap(member)[1]) or [""]
                    names[path + "." + name] = min(public, key=len)
    for package in CONTRIB:
        module = importlib.import_module("tensorflow.contrib." + package)
        for name, member in vars(module).items():
            public = callable(member) and tf_export.get_v1_names(tf_decorator.unwrap(member)[1])
            if public and not name.startswith("_"):
                twins["contrib." + package + "." + name] = min(public, key=len)
    print(json.dumps([names, twins]))


main()
