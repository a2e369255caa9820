"""Makes each clone of a snapshot behave like a fresh process: new random numbers, before any user code runs."""
