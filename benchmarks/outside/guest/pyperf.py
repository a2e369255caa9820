"""Stands in for pyperformance's harness, of which a program that is imported uses only the clock."""

from stopwatch import peeking_clock

perf_counter = peeking_clock
