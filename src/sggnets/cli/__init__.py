"""The `sgg` command: arguments in, text out."""
