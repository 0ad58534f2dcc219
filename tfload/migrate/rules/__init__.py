"""The rules. A rule's NAME is its module's, its test's, and its section's in migration_guide.md.

Each has `check(module)`, which yields edits and notes. Lines added at one place appear in this order.
"""

from tfload.migrate.rules import compat_import, graph_mode, queue_input, removed_api

RULES = (compat_import, queue_input, graph_mode, removed_api)
