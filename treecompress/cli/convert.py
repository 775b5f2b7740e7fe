"""The command that rewrites a treebank or a grammar in another format."""

from typing import Any

import click

from . import options
from .treebanks import treebank_options


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@options.output
@click.option(
    "--to",
    metavar="FORMAT",
    show_default="by the output's suffix",
    help="For a treebank: brackets, export or text. For a grammar: nltk, bitpar or model.",
)
@treebank_options
def convert(sources: tuple[str, ...], output: str, to: str | None, reading: dict[str, Any]) -> None:
    """Write treebanks cleaned, one tree a line, or write a grammar or a model in another format."""
    from ..formats.load import is_grammar, load

    if len(sources) == 1 and is_grammar(sources[0]):
        from ..formats.write import write_grammar

        write_grammar(load(sources[0], encoding=reading["encoding"]), output, to)
    else:
        from ..treebank.read import read_treebank
        from ..treebank.write import write_treebank

        write_treebank(read_treebank(sources, **reading), output, to)
