"""Weighted tree automata and the model file."""
