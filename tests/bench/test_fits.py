import pytest

from study import LinearRegression
from study.bench import fits
from study.results.cost import FitData


@pytest.mark.parametrize("data", FitData)
def test_each_table_has_its_shape_and_only_one_hot_columns_are_redundant(data):
    X, y = fits.table((200, 26), data)
    redundant = fits.TEXT_COLUMNS if data is FitData.ONE_HOT else 0
    assert (X.shape, len(LinearRegression().fit(X, y).set_aside_)) == ((200, 26), redundant)
