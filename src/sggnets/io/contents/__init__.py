"""All that a file holds, in terms that the writers of other formats can take up or refuse."""
