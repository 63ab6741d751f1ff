"""Saving, loading, pickling and copying.

``schema`` turns each kind of model into a record of plain values and back, and ``migration``
brings older records up to date. ``values`` and ``archive`` put a record in a file. The models
inherit their methods from ``storable``, which ``schema`` registers with, and
``disclosure`` decides whether their rows can be removed.
"""
