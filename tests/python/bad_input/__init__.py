"""Gives every op wrong ranks, extents, dtypes, attributes and indices. It may raise an error, and nothing worse.

`samples.py` finds working uses of each op, in the op table and in `programs.py`. `mutations.py` spoils them, and
`__main__.py` runs them in a child process, so that a crash or a hang names its case.
"""
