"""`python -m jitinject`."""

from jitinject.cli import main

main()
