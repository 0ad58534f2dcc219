"""The program that runs one side, which may be on Python 2.7 and TensorFlow 1.

It keeps to syntax that both Pythons accept, with types in comments. Its folder comes first on `sys.path`, so its
modules have names that no user's will.
"""
