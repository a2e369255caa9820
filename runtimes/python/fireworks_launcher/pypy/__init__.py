"""What takes the place of the annotator when PyPy runs the action. docs/pypy.md says what differs."""
