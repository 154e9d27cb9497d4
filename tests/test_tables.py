import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from study.data import numbers
from study.data.reader import ReadOptions
from study.data.table import load
from study.errors import BadInput

ROWS = [
    [1200.5, 3, 10.25],
    [950.0, -2, 8.5],
    [1875.25, 4, 19.0],
    [2400.0, 1, 22.75],
    [600.75, 7, 4.5],
]
CLEAN = "area,rooms,price\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS)
BODY = CLEAN.partition("\n")[2]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, target=None, features=None, saved_as="utf-8", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(saved_as))
        return load(path, target, features, options=ReadOptions(**options))

    return read


def cells(problem):
    return np.column_stack([problem.features, problem.y]).tolist()


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned spaces": "".join(
        "".join(f"{c:>10}" for c in line.split(",")) + "  \n" for line in CLEAN.split()
    ),
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", "  "),
    "quoted decimal commas": "".join(
        '"' + line.replace(";", '","') + '"\n' for line in GERMAN.split()
    ),
    "thousands points": GERMAN.replace("1200,5", "1.200,5").replace("2400,0", "2.400"),
    "thousands spaces": GERMAN.replace("1200", "1\u202f200").replace("1875", "1 875"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"').replace("2400.0", '"2,400"'),
    "money and a minus sign": CLEAN.replace(",8.5", ",$8.50").replace("-2", "−2"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "padded names": " AREA , Rooms,  PRICE \n" + BODY,
    "a title": "Houses sold, 2024\n\n" + CLEAN,
    "metadata": "Source,survey\nRows,5\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "a row of units": "area,rooms,price\nm2,-,(k€)\n" + BODY,
    "savetxt": "# area rooms price\n" + BODY.replace(",", " "),
    "empty rows": "\n" + CLEAN.replace("\n9", "\n\n,,\n  \n9") + "\n\n",
    "empty columns": "".join("," + line.replace(",", ",,", 1) + ",\n" for line in CLEAN.split()),
    "row numbers": "".join(
        f"{k - 1 if k else ''},{line}\n" for k, line in enumerate(CLEAN.split())
    ),
    "R row names": "area rooms price\n"
    + "".join(f'"{k}" {line}\n' for k, line in enumerate(BODY.replace(",", " ").splitlines(), 1)),
    "text and dates": "".join(
        f'"a, b\nc",{line},2024-01-0{k}\n' if k else f"who,{line},when\n"
        for k, line in enumerate(CLEAN.split())
    ),
    "a footnote": CLEAN + "\nSource: the land registry\n",
    "totals, averages and a note": "town,"
    + CLEAN.replace("\n", "\nx,")[:-2]
    + "Total (all),7026.5,13,65\nAverage,1405,2.6,13\nSource,,,\n",
    "totals first": CLEAN.replace("price\n", "price\nTotal,13,65\n"),
    "average as a rating": "area,rooms,price,rating\n" + BODY.replace("\n", ",Average\n"),
    "a row of totals": CLEAN + "Total,13,65\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_same_as_a_clean_file(read, text):
    assert cells(read(text)) == ROWS
    assert cells(read(text, "price", "area,rooms")) == ROWS


@pytest.mark.parametrize("start", ["", "\ufeff", "Houses\n"])
def test_no_header_loses_no_row(read, start):
    problem = read(start + BODY)
    assert cells(problem) == ROWS
    assert problem.columns == ["column 1", "column 2", "intercept"]


def test_names_in_any_script_and_with_commas(read):
    problem = read(GERMAN.replace("area;rooms;price", "身長;a, b;Größe"), "GRÖSSE", "a, b,身長")
    assert (problem.feature_names, problem.target_name) == (["a, b", "身長"], "Größe")


def test_a_workbook(tmp_path):
    path = tmp_path / "book.XLSX"
    frame = pd.DataFrame(ROWS, columns=["area", "rooms", "price"]).assign(
        day=pd.Timestamp("2024-01-01")
    )
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame(["notes"]).to_excel(book, sheet_name="About", index=False)
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
    assert cells(load(path)) == ROWS
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
        frame[:4].to_excel(book, sheet_name="More")
    with pytest.raises(BadInput, match="--sheet: Data, More"):
        load(path)
    assert cells(load(path, options=ReadOptions(sheet="more"))) == ROWS[:4]


@pytest.mark.parametrize("gap", ["", "NA", "NaN", "?", " n/a "])
def test_a_missing_cell_loses_its_row_and_says_so(read, gap):
    problem = read(f"x,y,note\n1,3,NA\n2,{gap},b\n3,7,c\n")
    assert problem.closed_form.tolist() == [2, 1]
    assert "1 of 3 rows" in problem.notes[0]
    assert "line 3" in problem.notes[0]
    assert list(problem.set_aside) == ["note"]


def test_seventeen_digits_are_read_exactly(read):
    values = np.random.default_rng(0).normal(size=(500, 2))
    text = "x;y\n" + "".join(f"{a!r};{b!r}\n" for a, b in values.tolist())
    assert cells(read(text)) == cells(read(text.replace(".", ","))) == values.tolist()


@pytest.mark.parametrize("header", ["x y\n", ""])
def test_spaces_between_decimal_commas_are_not_thousands(read, header):
    assert cells(read(header + "1,5 300,1\n2,5 500,2\n4,5 110,0\n"))[0] == [1.5, 300.1]


def test_a_late_decimal_comma_is_found(read):
    assert read("x;y\n" + "1;2\n3;5\n" * 20_000 + "4;0,5\n").y[-1] == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("8.5", "oops"), 'Line 3, column price: "oops"'),
        (
            "Title\n\n" + CLEAN.replace("\n9", "\n\n9").replace("-2", "inf"),
            'Line 6, column rooms: "inf"',
        ),
        (CLEAN.replace("1200.5", "oops"), 'Line 2, column area: "oops"'),
        (CLEAN.replace("-2", "(2)"), "Line 3, column rooms"),
        (CLEAN + CLEAN, 'Line 7, column area: "area"'),
        (GERMAN.replace("8,5", "8.5"), "Line 3, column price.*decimal comma"),
        (CLEAN.replace("8.5", "8,5"), "Line 3 has 4 cells"),
        (CLEAN + "1,2,3\n" * 300 + "1,2,3,4,5,6\n", "Line 307 has 6 cells"),
        (CLEAN.replace(",", " ").replace(" -2", ""), "Line 3 has 2 cells"),
        ("x;y\n1.234;5\n2.500;7\n3.125;9\n", "--decimal"),
        ('x,y\n"1,234",5\n"2,500",7\n"3,125",9\n', "--decimal"),
        ("land,2019,2020\na,1,5\nb,2,3\nc,7,7\n", "--header 1"),
        (BODY.replace("1200.5", "oops"), "--header 0"),
        ("0,1,2\n62,2,187\n80,3,200\n", "--header 1"),
        (",0,1\n0,5,11\n1,2,5\n2,7,15\n", "--header 1"),
        ("", "no table"),
        ("a,b\n", "no table"),
        ("a\n1\n2\n", "no table"),
        ("a,b\n1,\n,2\n", "missing cell"),
        (CLEAN.replace("950.0", "1e200"), "Rescale"),
        (CLEAN + '1,"2,3\n', "quote"),
        (",".join(["1"] * 1002) + "\n", "limit is 1,000"),
    ],
)
def test_refused_with_the_cause(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


def test_flags_settle_what_is_ambiguous(read):
    text = "x;y\n1.234;5\n2.500;7\n3.125;9\n"
    assert read(text, decimal="point").features[0, 0] == 1.234
    assert read(text, decimal="comma").features[0, 0] == 1234
    years = "2019,2020\n1,5\n2,3\n7,7\n"
    assert (len(read(years, header=1).y), len(read(years, header=0).y)) == (3, 4)


@pytest.mark.parametrize("encoding", ["cp932", "utf-16", "utf-16-le"])
def test_another_encoding_needs_its_flag(read, encoding):
    text = CLEAN.replace("area", "身長")
    with pytest.raises(BadInput, match="--encoding"):
        read(text, saved_as=encoding)
    assert cells(read(text, saved_as=encoding, encoding=encoding)) == ROWS


def test_choosing_columns(read):
    assert read(CLEAN, "1").target_name == "area"
    assert read(CLEAN, features="price").target_name == "rooms"
    assert read(CLEAN.replace("-2", "oops"), features="area").feature_names == ["area"]
    with pytest.raises(BadInput, match="nearest names: price"):
        read(CLEAN, "prize")
    with pytest.raises(BadInput, match="position: 1 or 2"):
        read(CLEAN.replace("rooms", "area"), "area")
    with pytest.raises(BadInput, match="is the target"):
        read(CLEAN, "price", "price")


def test_a_table_too_large_for_memory_is_refused(read, monkeypatch):
    nearly_full = psutil.virtual_memory()._replace(available=100)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: nearly_full)
    with pytest.raises(BadInput, match="memory"):
        read(CLEAN)


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_with_any_marks(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert numbers.parse(text, "point" if marks[1] == "." else "comma") == hundredths / 100
