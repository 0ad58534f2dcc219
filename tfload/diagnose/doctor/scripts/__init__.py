"""Programs that are run by path in another process, often in another environment.

They import nothing of tfload, and keep to syntax that Python 2.7 accepts. Their folder comes first on `sys.path`, so
it holds nothing else.
"""
