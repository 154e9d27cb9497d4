import gzip
import os
import threading
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from study.errors import BadInput
from study.fit.tables import numbers
from study.fit.tables.reader import ReadOptions
from study.fit.tables.table import load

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
        (CLEAN + CLEAN, "Line 7 repeats the header"),
        (GERMAN.replace("8,5", "8.5"), "Line 3, column price.*--decimal"),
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
        ('zip,size,rent\n2134,800,"1,200"\n94110,720,"2,500"\n7030,600,950\n', "--decimal"),
        ("zip;id;rent\n1067;9;1.200\n80331;12000;2.500\n7030;600;950\n", "--decimal"),
        ('tags,x,y\n"1,2",1.250,2.125\n"3,4",2.500,4.375\n3,3.750,5.875\n', "--decimal"),
        ("tags;x;y\n1,2;1.250;2.125\n3,4;2.500;4.375\nA;3.750;5.875\n", "--decimal"),
        ('say\tx\ty\nok\t1\t3\n"Great\t2\t5\nso\t5\t4\n5" wide\t3\t9\nno\t7\t7\n', "Line 3 opens"),
        ('x,y,say\n1,3,ok\n2,5,"Great\n3,9,5"\n7,7,no\n', "Line 3 opens"),
        ("land,2023,2022,2021\na,1.5,2.5,3.1\nb,2.2,2.9,3.3\nc,4.1,4,5\n", "--header 1"),
        ("land,1990,2000,2015\na,1.5,2.5,3.1\nb,2.2,2.9,3.3\nc,4.1,4,5\n", "--header 1"),
        ("nm,412,443,490\na,.5,.2,.1\nb,.2,.9,.3\nc,.1,.4,.5\n", "--header 1"),
        (",Sales,Costs\nland,2023,2022\na,1,2\nb,2,9\nc,4,4\n", "--header 2"),
        ("dose,10,20,50\na,11,25,43\nb,9,18,61\nc,14,22,48\n", "--header 1"),
        ("x,y\n1,5,3\n2,5,4\n3,5,9\n", "Line 2 has 3 cells"),
        ("Station,Oslo,Norway\n" + CLEAN, "--header 1;.*--header 2"),
        ("site,temp,gas,,\n7,25,19,6,\n3,17,9,,\n6,14,8,17,9\n", "Line 2.*decimal commas"),
        ("temp,gas\n25,1,19,6\n17,5,9,2\n14,8,17,9\n", "Line 2 has 4 cells.*decimal comma"),
        ("x,z,y\n1,2,5\n2,7,n.d.\n3,1,n.d.\n4,4,n.d.\n5,0,n.d.\n6,3,7\n7,1,9\n", "--missing"),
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


@pytest.mark.parametrize("encoding", ["cp932", "utf-16-le"])
def test_another_encoding_needs_its_flag(read, encoding):
    text = CLEAN.replace("area", "身長")
    with pytest.raises(BadInput, match="--encoding"):
        read(text, saved_as=encoding)
    assert cells(read(text, saved_as=encoding, encoding=encoding)) == ROWS


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_unicode_text_is_known_by_its_mark(read, encoding):
    text = "\ufeff" + CLEAN.replace("area", "身長").replace(",", "\t").replace("\n", "\r\n")
    problem = read(text, saved_as=encoding)
    assert (cells(problem), problem.feature_names) == (ROWS, ["身長", "rooms"])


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


def table(rows, names="name,x,y"):
    return names + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


A, B = [("a", 10, 101), ("b", 21, 230)], [("c", 5, 70), ("d", 15, 163)]
SIX = [*A, *B, ("e", 33, 128), ("f", 8, 311)]
SUMMARIES = {  # each holds the rows of A and B, or of SIX, and lines that sum them up
    "subtotals": [*A, ("North Total", 31, 331), *B, ("Sum", 20, 233), ("Grand Total", 51, 564)],
    "two totals": [*A, ("Total", 31, 331), *B, ("Total", 20, 233)],
    "in an unknown language": [*A, ("Jumla", 31, 331), *B, ("Jumla", 20, 233), ("Zote", 51, 564)],
    "of subtotals too": [*A, ("Sum", 31, 331), *B, ("Sum", 20, 233), ("Total", 102, 1128)],
    "with no label": [*A, ("", 31, 331), *B, ("", 20, 233)],
    "above their rows": [("All", 51, 564), ("Sum", 31, 331), *A, ("Sum", 20, 233), *B],
    "that misses the newest row": [*SIX, ("Total", *map(sum, [*zip(*SIX[:5], strict=True)][1:]))],
    "in the middle": [*A, ("Total", 51, 564), *B],
    "for each group": [*A, ("Sum", 31, 331), ("Mean", 15.5, 165.5), *B, ("Mean", 10, 116.5)],
    "statistics": [*A, *B, ("Mean", 12.8, 141), ("SD", 6.85, 70.8), ("Min", 5, 70), ("n", 4, 4)],
    "a median": [*A, *B, ("Median", 12.5, 132)],
    "a rounded mean": [*A, *B, ("Moyenne", 13, 141)],
    "a sum beside a mean": [*A, *B, ("合計", 51, 141)],
    "an unknown word": [*SIX, ("Yhteensä", 92, 1003)],
    "first": [("World", 92, 1003), *SIX],
    "unknown statistics": [*SIX, ("ka", 15.333, 167.167), ("alin", 5, 70), ("ylin", 33, 311)],
    "amid the rows": [*SIX[:3], ("World", 92, 1003), *SIX[3:]],
    "of a region called N": [*A, ("N Total", 31, 331), *B, ("S Total", 20, 233)],
    "quartiles": [*SIX, ("min", 5, 70), ("25%", 8.5, 107.75), ("max", 33, 311)],
    "an unlabelled median": [*SIX, ("", 12.5, 145.5)],
    "an unlabelled mean": [*SIX, ("", 15.3, 167.2)],
}


@pytest.mark.parametrize("rows", SUMMARIES.values(), ids=SUMMARIES)
def test_summaries_are_left_out_wherever_they_stand(read, rows):
    problem = read(table(rows))
    assert cells(problem) == [list(row[1:]) for row in rows if row in SIX]
    assert [*problem.left_out] == [line for line, row in enumerate(rows, 2) if row not in SIX]


def test_a_total_among_columns_that_it_does_not_sum(read):
    rows = [(k, 2024, *row) for k, row in enumerate([*A, *B, ("Total", 51, 564)])]
    assert [*read(table(rows, "no,year,name,x,y")).left_out] == [6]


DATA = {
    "a firm called Total": [*SIX, ("Total", 26, 200)],
    "a large firm called Total": [*SIX, ("Total", 260, 2000)],
    "summer": [("Summer", 14, 20), *SIX, ("Summer", 12, 12)],
    "a person called Max": [*SIX, ("Max", 33, 128)],
    "a rating that is once the mean": [("Average", 1, 9), ("b", 3, 1), ("Average", 2, 5), *B],
    "the sum of two by chance": [*A, ("c", 31, 331), *B],
    "the last of three": [*A, ("c", 31, 331)],
    "the sum in one column": [*SIX, ("g", 92, 150)],
    "in proportion": [("r", x, 3 * x) for x in (1, 2, 4, 8, 16, 31)],
    "the centre of a design": [("r", x, 2 * x + 1) for x in (100, 300, 150, 250, 200)],
    "the mean of small numbers": [("r", 1, 5), ("r", 5, 2), ("r", 2, 4), ("r", 4, 1), ("", 3, 3)],
}


@pytest.mark.parametrize("rows", DATA.values(), ids=DATA)
def test_rows_that_only_look_like_summaries_stay(read, rows):
    assert cells(read(table(rows))) == [list(row[1:]) for row in rows]


@pytest.mark.parametrize("last", [("Total", 51, 600), ("e", 51, 564)])
def test_a_summary_that_is_not_proved_is_refused(read, last):
    text = table([*A, *B, last])
    with pytest.raises(BadInput, match=r"Line 6 may sum up.*--summary"):
        read(text)
    assert [*read(text, summary=[6]).left_out] == [6]
    assert read(text, summary=[0]).left_out == {}
    with pytest.raises(BadInput, match="--summary 7: no row"):
        read(text, summary=[7])


@pytest.mark.parametrize("row", [("N", 2, 2), ("Average", 2, 2), ("Media", 2, 2), ("", 4, 3)])
def test_small_numbers_that_match_are_no_proof(read, row):
    text = table([("a", 1, 2), ("b", 3, 1), row, ("a", 3, 1), ("b", 0, 1), ("a", 4, 3)])
    with pytest.raises(BadInput, match="Line 4 may sum up"):
        read(text)
    assert len(read(text, summary=[0]).y) == 6


def test_small_rows_between_subtotals_are_no_statistics(read):
    first, second = [("a", 5, 3), ("b", 5, 5), ("c", 2, 5)], [("d", 1, 1), ("e", 3, 1), ("f", 2, 3)]
    assert [*read(table([*first, ("Sum", 12, 13), *second, ("Sum", 6, 5)])).left_out] == [5, 9]


def test_what_pandas_describes_under_numbered_rows(read):
    frame = pd.DataFrame([row[1:] for row in SIX], columns=["x", "y"])
    assert cells(read(pd.concat([frame, frame.describe()]).to_csv())) == frame.to_numpy().tolist()


def test_a_frost_that_comes_twice_is_no_code(read):
    problem = read(table(enumerate([3, 5, -12, 8, 0, 4, 7, -12, 15, 22], 5), "day,low"))
    assert problem.y.min() == -12


def test_random_rows_are_never_summaries(read):
    random = np.random.default_rng(0)
    for _ in range(60):
        values = random.integers(0, random.choice([2, 6, 50]), (random.integers(4, 30), 3))
        assert read(table(values, "x,z,y")).left_out == {}


def test_every_line_is_accounted_for(read):
    text = 'Title\nname,x,y\n,cm,kg\na,1,3\n"b\nb",2,\n\nNA,NA,NA\nc,4,4\nd,?,1\ne,2,9\nBy us\n'
    assert read(text).left_out == {
        1: "above the data",
        3: "above the data",
        5: "y is missing",
        8: "x is missing",
        10: "x is missing",
        12: "a note",
    }


@pytest.mark.parametrize("units", ["cm,kg,yr", "°C,hPa,m/s", "metres,seconds,kWh", "t CO2,kg,%"])
def test_units_are_not_names(read, units):
    assert read(f"area,rooms,price\n{units}\n{BODY}").feature_names == ["area", "rooms"]


def test_names_that_could_be_units_above_units(read):
    assert read(f"t,x,v\ns,m,m/s\n{BODY}").feature_names == ["t", "x"]


def test_a_list_in_a_text_column_is_no_decimal_comma(read):
    text = 'tags,x,y\n"1,2",1.250,2.125\nnone,2.500,4.375\nA,3.750,5.875\nB,4.125,9.250\n'
    assert cells(read(text))[0] == [1.25, 2.125]


@pytest.mark.parametrize(("code", "times"), [("-200", 2), ("-999.0", 1), ("9999", 1), ("-99.9", 3)])
def test_a_code_for_a_missing_cell(read, code, times):
    text = table(SIX + [("g", 7, code)] * times)
    with pytest.raises(BadInput, match=f"Line 8: .*--missing {float(code):g};"):
        read(text)
    assert len(read(text, missing=[f"{float(code):g}"]).y) == 6
    assert len(read(text, missing=["none"]).y) == 6 + times


def test_codes_in_words_and_doubtful_codes(read):
    assert len(read(table([("g", 7, "N.D."), *SIX, ("h", "x", 1)]), missing=["n.d.", "x"]).y) == 6
    problem = read(table([*SIX, ("g", -1, 90), ("h", -1, 80)]))
    assert len(problem.y) == 8
    assert "-1 in x looks like a code" in problem.notes[0]


def test_a_row_counter_stays_with_a_remark(read):
    problem = read(table([(k, *row[1:]) for k, row in enumerate(SIX, 1)], "No,x,y"))
    assert problem.feature_names == ["No", "x"]
    assert "No counts the rows" in problem.notes[0]


def test_true_and_false(read):
    problem = read(
        "x,flag,y,z\n1,True,3,true\n2, FALSE,5,true\n3,,1,false\n4,true,8,false\n5,false,2,true\n"
    )
    assert (problem.target_name, problem.features[:, 1].tolist()) == ("y", [1, 0, 1, 0])


def test_a_target_that_starts_late(read):
    problem = read("x,y\n" + "".join(f"{k},{k % 7 if k >= 250 else ''}\n" for k in range(300)))
    assert (len(problem.y), len(problem.left_out)) == (50, 250)


def test_gzipped_piped_and_a_huge_cell(read, tmp_path):
    text = table([("a", k % 13, k % 7) for k in range(300)] + [("b", 1, "")])
    plain = cells(read(text))
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert cells(load(tmp_path / "t.csv.gz")) == plain
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[text], daemon=True).start()
    assert cells(load(pipe)) == plain
    huge = '"' + "word\n" * 28_000 + '"'
    assert cells(read(text.replace("b,", huge + ","))) == plain
    assert cells(read(text.replace("\na,", f"\n{'x' * 140_000},", 1))) == plain
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode())[:-20])
    with pytest.raises(BadInput, match="Can't read"):
        load(tmp_path / "t.csv.gz")


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path := path / "book.xlsx")
    return path


def test_a_workbooks_numbers_never_pass_through_text(tmp_path):
    rows = [["1,5", 1.25, 2.125], ["a", "2,5", 4.375], ["b", "12%", 5.875], ["c", 4.125, 9.251]]
    problem = load(workbook(tmp_path, [["note", "x", "y"], *rows]))
    assert cells(problem) == [[1.25, 2.125], [2.5, 4.375], [0.12, 5.875], [4.125, 9.251]]
    with pytest.raises(BadInput, match="--decimal"):
        load(workbook(tmp_path, [["x", "y"], [1.5, "1.200"], [2.5, 3], [4, 1]]))


@pytest.mark.parametrize("stored", [b"<v />", b"<v>0</v>"])
def test_formulas_that_were_never_computed(tmp_path, stored):
    path = workbook(tmp_path, [["x", "z", "y"], *([x, z, "=A2*2"] for x, z, _ in ROWS)])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(path := tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<v />", stored))
    with pytest.raises(BadInput, match="y holds formulas that were never computed"):
        load(path)
    assert len(load(path, "z", "x").y) == 5


def test_a_total_that_was_never_computed_moves_no_column(tmp_path):
    rows = [["x", "z", "y"], *ROWS, ["Total", "=SUM(B2:B6)", "=SUM(C2:C6)"]]
    problem = load(workbook(tmp_path, rows))
    assert (cells(problem), [*problem.left_out]) == (ROWS, [7])


def test_categories(read, tmp_path):
    text = table(
        [("red", 1, 5), ("None", 2, 2), ("red", 3, 7), ("2", 4, 14), ("None", 9, 9), ("NA", 1, 1)]
    )
    assert "name it in --features" in read(text).set_aside["name"]
    problem = read(text, features="name,x")
    assert problem.columns == ["name = None", "name = red", "x", "intercept"]
    assert problem.closed_form.tolist() == [-10, -6, 1, 10]
    assert problem.left_out == {7: "name is missing"}
    through_origin = load(tmp_path / "table.csv", features="name,x", intercept=False)
    assert through_origin.closed_form.tolist() == [10, 0, 4, 1]
    with pytest.raises(BadInput, match="6 different texts in 6 rows"):
        read(table(SIX), features="name")
    with pytest.raises(BadInput, match="101 different texts"):
        read(table([(f"c{k % 101}", k, k % 7) for k in range(300)]), features="name")


def test_a_column_called_intercept(read):
    problem = read(CLEAN.replace("area", "intercept"), features="intercept")
    assert problem.columns == ["intercept (column 1)", "intercept"]


def test_the_memory_guard_knows_that_width_costs_more(read, monkeypatch):
    little = psutil.virtual_memory()._replace(available=4_000_000)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: little)
    values = np.random.default_rng(0).integers(0, 50, 2000)
    assert len(read(table(values.reshape(-1, 2), "x,y")).y) == 1000
    with pytest.raises(BadInput, match="memory"):
        read(table(values.reshape(-1, 200), ",".join(f"x{j}" for j in range(200))))
