"""Put a run's files in place: all of them, or none."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from study.report.document import FIGURES, compose
from study.report.page import html
from study.results import Results


def write(results: Results, folder: Path) -> None:
    document = compose(results)
    texts = {
        "report.md": document.markdown,
        "report.html": html(document),
        "results.json": results.to_json(),
    }
    figures = {f"{FIGURES}/{name}": svg for name, svg in document.figures.items()}
    folder.mkdir(parents=True, exist_ok=True)
    with _uninterrupted(), TemporaryDirectory(dir=folder, prefix=".new-") as scratch:
        new = Path(scratch)
        (new / FIGURES).mkdir()
        for name, text in (texts | figures).items():
            (new / name).write_text(text, encoding="utf-8")
        # From here on there are only renames, which a full disk can't stop halfway.
        if (folder / FIGURES).exists():
            (folder / FIGURES).rename(new / "old")
        for name in (FIGURES, *texts):
            (new / name).replace(folder / name)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C and a request to terminate wait until the end."""
    waiting: list[int] = []
    usual = {
        s: signal.signal(s, lambda number, _: waiting.append(number))
        for s in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        for late in waiting:
            signal.raise_signal(late)
