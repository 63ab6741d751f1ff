"""Opening what earlier releases saved.

A migration takes plain records to plain records, so it does not change when the classes do.
"""
