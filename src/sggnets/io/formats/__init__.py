"""One module for each family of file formats. Each is imported only when it is needed."""
