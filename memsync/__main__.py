"""`python -m memsync`."""

from memsync.cli import main

main()
