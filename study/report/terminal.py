"""The document's opening, in the terminal."""

from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, TableElement
from rich.table import Table

from study.report.document import verdict
from study.results.run import Results


class _WholeCells(TableElement):
    """Rich would cut a long name short, and two names may differ only at their ends."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.columns[0].overflow = "fold"
            yield table


class _Text(Markdown):
    elements = Markdown.elements | {"table_open": _WholeCells}


def show(results: Results) -> None:
    console = Console()
    console.print()
    console.print(_Text(verdict(results)), width=min(console.width, 100))
