"""What `attach`, `make_invariant` and the assertion need to know of a network that is not ours."""
