"""Point files, run folders and pictures."""
