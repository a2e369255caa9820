"""Stands in for vSwarm's tracing module, which needs OpenTelemetry even when tracing is off."""

from contextlib import nullcontext

Span = nullcontext


def IsTracingEnabled() -> bool:
    return False
