"""A saved results.json opens whole, whichever release wrote it."""

import json

import pytest

from study.results.cost import Layout
from study.results.saved import read
from tests.conftest import released_file

# The changelog says what replaces each of these.
RETIRED = {"worked_example.pictures"}


def lost(saved, reread, path=""):
    """The paths of the saved values that did not come back as they were."""
    if isinstance(saved, dict):
        for key, value in saved.items():
            inner = f"{path}.{key}".lstrip(".")
            yield from lost(value, reread[key], inner) if key in reread else [inner]
    elif isinstance(saved, list):
        for value, again in zip(saved, reread, strict=True):
            yield from lost(value, again, path)
    elif saved != reread:
        yield path


@pytest.mark.parametrize("name", ["study-first", "bench-first", "study-0.1.0", "bench-0.1.0"])
def test_a_released_file_opens_whole(name, tmp_path):
    path = released_file(name, tmp_path)
    results = read(path)
    assert set(lost(json.loads(path.read_text()), json.loads(results.to_json()))) <= RETIRED
    assert results.cost.timings[0].layout is Layout.ROWS
    assert results.cost.timings[0].shape == (5, 3)


def test_todays_file_is_written_again_as_it_was(study):
    path = study.folder / "results.json"
    assert read(path).to_json() == path.read_text()


@pytest.mark.parametrize("text", ["[]", '{"version": 2}'])
def test_another_file_is_refused(text, tmp_path):
    (path := tmp_path / "results.json").write_text(text)
    with pytest.raises(ValueError, match="version 1"):
        read(path)
