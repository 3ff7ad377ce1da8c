"""The stored form of an ensemble, and what reads it. See docs/format.md.

Compiled code does not check its indices, so it is only given what `vector.read_forest` returns.
"""
