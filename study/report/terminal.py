"""The document's opening, in the terminal."""

from rich.console import Console
from rich.markdown import Markdown

from study.report.document import verdict
from study.results import Results


def show(results: Results) -> None:
    console = Console()
    console.print()
    console.print(Markdown(verdict(results)), width=min(console.width, 100))
