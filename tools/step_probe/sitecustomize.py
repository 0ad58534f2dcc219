"""Count the training steps of a program that try_project.py runs. This has to run on Python 2.7 too.

Each finished step adds a byte to the file that STEP_PROBE_FILE names. Once STEP_PROBE_LIMIT steps are done, the next
one ends the program, so that it is never stopped in the middle of writing a checkpoint.
"""

import functools
import os
import re
import signal
import sys
import weakref

OPTIMIZER_OP = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]")
ASSIGNMENT_OP = re.compile(r"Assign|(Resource)?Scatter(Add|Sub|Update)")
# For each graph, whether the fetch of each name trains.
VERDICTS = weakref.WeakKeyDictionary()


class Step(object):  # noqa: UP004
    """Stands in for a function that takes one training step, and counts the calls that return."""

    def __init__(self, function):
        self.__dict__["_function"] = function

    def __getattr__(self, name):
        return getattr(self.__dict__["_function"], name)

    def __call__(self, *args, **kwargs):
        path = os.environ["STEP_PROBE_FILE"]
        if os.path.getsize(path) >= int(os.environ["STEP_PROBE_LIMIT"]):
            os.killpg(0, signal.SIGKILL)
        result = self._function(*args, **kwargs)
        with open(path, "a") as steps:
            steps.write(".")
        return result


def flatten(fetches):
    if isinstance(fetches, dict):
        fetches = list(fetches.values())
    if isinstance(fetches, (list, tuple)):
        return [leaf for fetch in fetches for leaf in flatten(fetch)]
    return [fetches]


def updates_weights(operation):
    """Whether it runs an optimizer's op, or assigns from gradients as old Keras and sparse optimizers do."""
    seen, pending = {operation}, [operation]
    assigns = differentiates = False
    while pending:
        operation = pending.pop()
        assigns = assigns or ASSIGNMENT_OP.match(operation.type)
        differentiates = differentiates or "gradients" in operation.name
        if OPTIMIZER_OP.match(operation.type) or (assigns and differentiates):
            return True
        sources = {tensor.op for tensor in operation.inputs}.union(operation.control_inputs) - seen
        seen.update(sources)
        pending.extend(sources)
    return False


def trains(graph, fetches):
    verdicts = VERDICTS.setdefault(graph, {})
    for fetch in flatten(fetches):
        try:
            element = graph.as_graph_element(fetch)
        except (TypeError, ValueError, KeyError):
            continue  # A sparse tensor, or a mistake that the session will report.
        if element.name not in verdicts:
            verdicts[element.name] = updates_weights(getattr(element, "op", element))
        if verdicts[element.name]:
            return True
    return False


def patch_session(module):
    session_class = module.BaseSession
    run = session_class.run
    make_callable = getattr(session_class, "_make_callable_from_options", None)

    @functools.wraps(run)
    def counting_run(self, fetches, *args, **kwargs):
        if trains(self.graph, fetches):
            return Step(run)(self, fetches, *args, **kwargs)
        return run(self, fetches, *args, **kwargs)

    # Keras 2 in graph mode calls this in place of run.
    def make_counting_callable(self, options):
        function = make_callable(self, options)
        if trains(self.graph, [list(options.fetch), list(options.target)]):
            return Step(function)
        return function

    session_class.run = counting_run
    if make_callable:
        session_class._make_callable_from_options = make_counting_callable


def patch_model(module):
    make_train_function = module.Model.make_train_function

    @functools.wraps(make_train_function)
    def make_counting_function(self, *args, **kwargs):
        cached = self.train_function
        make_train_function(self, *args, **kwargs)
        if self.train_function is not cached:
            self.train_function = Step(self.train_function)
        return self.train_function

    module.Model.make_train_function = make_counting_function


def accept_any_download(module):
    """Let small stand-ins in ~/.keras/datasets pass for the files that Keras would download."""
    module.validate_file = lambda *args, **kwargs: True


class Patcher(object):  # noqa: UP004
    """An import hook that finds nothing. At each import it patches the modules that have loaded far enough."""

    def __init__(self):
        self.pending = [
            ("tensorflow.python.client.session", "BaseSession", patch_session),
            ("keras.src.models.model", "Model", patch_model),
            ("tf_keras.src.engine.training", "Model", patch_model),
            ("keras.src.utils.file_utils", "validate_file", accept_any_download),
            ("tf_keras.src.utils.data_utils", "validate_file", accept_any_download),
            ("keras.utils.data_utils", "validate_file", accept_any_download),
            ("tensorflow.python.keras.utils.data_utils", "validate_file", accept_any_download),
        ]

    def find_spec(self, *args):
        for entry in list(self.pending):
            module_name, attribute, patch = entry
            module = sys.modules.get(module_name)
            if attribute in getattr(module, "__dict__", ()):
                self.pending.remove(entry)
                patch(module)

    find_module = find_spec


if "STEP_PROBE_FILE" in os.environ:
    sys.meta_path.insert(0, Patcher())
