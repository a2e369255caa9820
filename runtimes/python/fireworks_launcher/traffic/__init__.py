"""Turns a process that has served real activations into one that can be cloned."""
