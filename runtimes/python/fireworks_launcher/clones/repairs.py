"""The repairs that packages.tsv names.

Each is called once before the snapshot if its package has drawn, and returns what a clone must do. One that fails, as
with a release that it does not know, has the action loaded anew in each VM.
"""

import sys
from collections.abc import Callable
from functools import partial

from .heap import instances
from .plan import Step


def _sentry() -> list[Step]:
    # A context makes its IDs on first need. One with a parent goes on with a trace that it was given.
    context = sys.modules["sentry_sdk.tracing_utils"].PropagationContext
    return [partial(context.__init__, one) for one in instances(context) if not one.parent_span_id]


def _object_id() -> list[Step]:
    if not hasattr(sys.modules["bson.objectid"].ObjectId, "_pid"):
        raise LookupError("this ObjectId does not notice a fork")
    return []


REPAIRS: dict[str, Callable[[], list[Step]]] = {"repair-object-id": _object_id, "repair-sentry": _sentry}
