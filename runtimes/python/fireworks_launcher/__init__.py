"""Loads one Python action through the annotator and runs it, as docs/guest-protocol.md lays down."""
