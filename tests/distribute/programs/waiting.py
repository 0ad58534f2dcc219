"""Opens a port through a strategy, and keeps it."""

import sys
import time

import numpy as np

import tfload
from tests.distribute.support import QUIET, X, Y, model_of

spec, task, listen = (argument or None for argument in sys.argv[1:])
print("starting")
with tfload.strategy(spec, task=task, listen=listen).scope():
    model = model_of(optimizer="sgd")
tfload.fit(model, X, Y, **QUIET)
print("trained", model.optimizer.iterations.numpy(), np.isfinite(model.get_weights()[0]).all())
time.sleep(120)
