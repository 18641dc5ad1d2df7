"""Experiments that run from end to end."""
