"""``python -m hltml``."""

from hltml.cli.main import main

main()
