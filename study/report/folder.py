"""Which files in an output folder are ours to replace. Quick to import, for asking early."""

import hashlib
import json
import os
import re
from collections.abc import Collection
from pathlib import Path

from study.report.pages import STUDY

FIGURES = "report_figures"
RECORD = "results.json"
FILES_OF_EVERY_RUN = (*STUDY[0].files, RECORD)
FILES_OF_THE_STUDY = (*(file for page in STUDY for file in page.files), RECORD)

# The first release sealed nothing. Its reports are known by how they end, and its figures by
# their names and the colour of their paper.
FIRST_ENDING = re.compile(
    r"Every figure here is in (`|<code>)results\.json(`|</code>), beside this report\."
    r"(\s|</?p>|The diabetes data are from Efron.*scikit-learn\.|</main>|</html>)*\Z"
)
FIRST_FIGURES = re.compile(
    r"((contours|convergence|predictions|settings)-\d+|cost|modes|opening|recipe-(centred|dummy))\.svg"
)


def sealed(name: str, text: str) -> str:
    """With a last line, invisible to readers, that no longer fits once the file is edited."""
    if name.endswith(".json"):  # which has no comments
        return text
    digest = hashlib.sha256(f"{name}\n{text}".encode()).hexdigest()
    return f"{text}\n<!-- gradstudy {digest[:16]} -->\n"


def earlier_output(folder: Path, names: Collection[str]) -> list[Path]:
    """The files that give way to a run that writes `names`. Refuses, if any of them is not ours."""
    figures = folder / FIGURES
    if figures.is_symlink() or (figures.exists() and not figures.is_dir()):
        raise _in_the_way(figures)
    places = (figures.absolute(), *figures.absolute().parents)
    for start in (0, 1):  # the figures' folder, and the one that holds it
        nearest = next(filter(os.path.lexists, places[start:]))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise PermissionError(
                f"Can't write to {folder}: {nearest} is not a writable folder. Give another --out."
            )
    inside = sorted(figures.iterdir()) if figures.exists() else []
    # A page of ours that this run lacks would be stale. A user's file of that name can stay.
    wanted = [name for name in FILES_OF_THE_STUDY if name in names or is_ours(folder / name)]
    earlier = [folder / name for name in wanted if os.path.lexists(folder / name)]
    earlier += [path for path in inside if path.suffix.lower() == ".svg"]  # the rest can stay
    if inside and not earlier:
        raise _in_the_way(figures)
    for path in earlier:
        if not is_ours(path):
            raise _in_the_way(path)
    return earlier


def is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        text = path.read_text(encoding="utf-8")
        record = json.loads(text) if path.suffix == ".json" else None
    except ValueError:
        return False
    match record:
        case {"version": int(), "passed": bool(), "machine": dict(), "command": str(command)}:
            return command.startswith("gradstudy")
    body, seal, _ = text.rpartition("\n<!-- gradstudy ")
    if seal:
        return text == sealed(path.name, body)
    if FIRST_FIGURES.fullmatch(path.name):
        return "fill: #fffffe" in text
    return path.stem == "report" and FIRST_ENDING.search(text) is not None


def _in_the_way(path: Path) -> FileExistsError:
    return FileExistsError(
        f"{path} is in the way: gradstudy did not write it, or it has been changed since. "
        "Move it, or give another folder with --out."
    )
