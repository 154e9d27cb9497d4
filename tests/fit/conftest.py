import pytest

from study.fit.tables.reader import ReadOptions
from study.fit.tables.table import load


@pytest.fixture
def read(tmp_path):
    def read(text, target=None, features=None, saved_as="utf-8", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(saved_as))
        return load(path, target, features, options=ReadOptions(**options))

    return read
