"""Speed against literal PyTorch forms. Run `python -m benchmarks` from the repository's root."""
