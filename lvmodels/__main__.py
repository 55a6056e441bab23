"""`python -m lvmodels` is the `lvmodels` command."""

from lvmodels.cli import main

main()
