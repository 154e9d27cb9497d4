"""Put a run's files in place: all of them, or none."""

import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from study.report import navigation
from study.report.document import compose
from study.report.folder import FIGURES, RECORD, earlier_output, sealed
from study.report.html import html
from study.report.pages import pages_of
from study.results.run import Results


def write(results: Results, folder: Path) -> None:
    pages, texts = pages_of(results), {RECORD: results.to_json()}
    links = navigation.links(pages, folder, results.device)
    for page in pages:
        document = compose(page, results, links)
        texts |= zip(page.files, (document.markdown, html(document, links)), strict=True)
        texts |= {f"{FIGURES}/{name}": svg for name, svg in document.figures.items()}
    replace_output(folder, texts)


def replace_output(folder: Path, texts: dict[str, str]) -> None:
    """Each text is written aside, and then renamed into place. A failure undoes the renames."""
    earlier = earlier_output(folder, texts)
    (folder / FIGURES).mkdir(parents=True, exist_ok=True)
    with _uninterrupted():
        scratch, done = Path(mkdtemp(dir=folder, prefix=".new-")), []
        moves = [(path, scratch / f"old-{path.name}") for path in earlier]
        try:
            for name, text in texts.items():
                new = scratch / Path(name).name
                new.write_text(sealed(new.name, text), encoding="utf-8")
                moves.append((new, folder / name))
            for source, destination in moves:
                source.rename(destination)
                done.append((source, destination))
        except Exception:
            for source, destination in reversed(done):
                destination.rename(source)
            shutil.rmtree(scratch)  # not in a `finally`: if undoing fails, the old files are here
            raise
        shutil.rmtree(scratch)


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
