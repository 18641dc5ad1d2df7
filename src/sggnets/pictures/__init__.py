"""Drawings of clouds and of training, as PNG files and as pages."""
