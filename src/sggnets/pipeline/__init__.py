"""From a cloud to the input of a network, and back."""
