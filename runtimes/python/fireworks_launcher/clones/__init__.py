"""Makes each clone of a snapshot behave like a fresh process: its own random numbers and identity."""
