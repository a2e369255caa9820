"""The Python annotator: rewrites an action into the three steps, and compiles its numeric functions exactly."""

from .analysis import report
from .jit import Jit
from .rewrite import Annotation, annotate

__all__ = ["Annotation", "Jit", "annotate", "report"]
