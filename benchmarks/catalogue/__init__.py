"""Matching scans to a catalogue of parts, beside Open3D."""
