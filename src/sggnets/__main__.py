"""The `sgg` command as `python -m sggnets`, which is how `torchrun` starts it."""

from .cli.main import main

main()
