"""Prints the growth of memory over a call and an epoch: python -m tests.sources.table_memory FILE BUDGET."""

import sys

import pandas  # noqa: F401 Arrow would import it midway.

import tfload
import tfload.sources.table.source
from tests.support import peak_growth

load = tfload.from_table
with peak_growth():
    data = load(sys.argv[1], label="label", shuffle=True, batch_size=1000, memory_budget=int(sys.argv[2]))
    assert sum(len(labels) for _, labels in data) == 1_400_000
