"""Rewrite a drop-in pipeline as a parse function and one loader call, where the source proves that safe.

A pipeline's *head* is the statement that gets one example, and its *tail* is the batch call. Both lie in one block,
the host, and either may be the call of a helper. Whatever is not proven raises `Refused`, and the drop-ins stay.
"""

RULE = "native"
