"""Learns which modules activations import, and does that work ahead where it cannot be told apart.

A module is loaded before the snapshot and then taken out of the process again, with all that its loading changed. An
activation's `import` puts it back, if everything that its loading read is still the same. Otherwise Python loads it.
"""
