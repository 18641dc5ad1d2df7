"""A writer for each format in which a labelled copy can come."""
