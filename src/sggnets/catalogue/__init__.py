"""Naming the part that a scan shows, and finding its pose."""
