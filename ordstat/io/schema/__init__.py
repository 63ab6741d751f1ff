"""Saved format 2: every field that is saved, by name, with a module for each kind of model.

A record is a dict of plain values and arrays. Its field names are permanent, whatever the
classes call them.
"""

from ordstat.io.schema import fixed_effects, kriging, linear, mixed, network, pooled
from ordstat.io.storable import SCHEMAS

_MODULES = (linear, mixed, fixed_effects, network, kriging, pooled)
SCHEMAS.update({each.SCHEMA.kind: each.SCHEMA for each in _MODULES})
