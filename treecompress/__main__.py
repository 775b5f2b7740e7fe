"""``python -m treecompress``."""

from .cli import main

main()
