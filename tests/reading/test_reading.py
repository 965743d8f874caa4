"""Files as people and spreadsheets save them give the clean file's table, or a clear message."""

import numpy as np
import pandas as pd
import pytest

from gdpar import InputError
from gdpar.reading import read_file, settle_case

WANTED = {"site", "dose", "cost"}
TRUTH = pd.DataFrame(
    {
        "site": ["New York", "Malmö", "None", "New York", "Malmö"],
        "dose": [0.5, np.nan, -2.25, 3.0, 10.75],
        "cost": [1200.5, 980.0, 15000.25, 7.5, 2000.0],
    }
)
CLEAN = TRUTH.to_csv(index=False, lineterminator="\n")
EUROPEAN = TRUTH.to_csv(index=False, lineterminator="\n", sep=";", decimal=",")
HEAD, *BODY = CLEAN.splitlines(keepends=True)

FORMS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "padded with nuls": CLEAN.replace("None", "None\0"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons with points": CLEAN.replace(",", ";"),
    "semicolons with decimal commas": EUROPEAN,
    "excel's separator line": "sep=;\n" + EUROPEAN,
    "quoted decimal commas": TRUTH.to_csv(index=False, decimal=","),
    "points between thousands": EUROPEAN.replace("1200,5", "1.200,5").replace("15000", "15.000"),
    "commas between thousands": CLEAN.replace("15000.25", '"15,000.25"'),
    "currency": TRUTH.assign(cost=TRUTH.cost.map("${:,.2f}".format)).to_csv(index=False),
    "percentages": TRUTH.assign(cost=TRUTH.cost.map("{:.0%}".format)).to_csv(index=False),
    "titles": 'Costs, by site, dose, and year, 2024\nsay "when\n,,\n\n' + CLEAN,
    "blank rows": "\n,,\n".join(CLEAN.splitlines()) + "\n\n\n",
    "footnote": CLEAN + "\nSource: the registry\n",
    "units row": "".join([HEAD, ",(mg),[EUR]\n", *BODY]),
    "repeated header": "".join([HEAD, *BODY[:2], HEAD, *BODY[2:]]),
    "padding": CLEAN.replace(",", " ,  "),
    "trailing separators": HEAD + "".join(BODY).replace("\n", ",\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "dash for a gap": CLEAN.replace(",,", ",-,"),
    "NA for a gap": CLEAN.replace(",,", ",NA,"),
    "typeset text": CLEAN.replace("New York", "New\xa0York", 1)
    .replace("ö", "o\u0308", 1)
    .replace("-", "\u2212"),
}


@pytest.fixture
def read(tmp_path):
    def read_text(text, wanted=WANTED, **options):
        (tmp_path / "data.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_file(tmp_path / "data.csv", wanted, **options)[0]

    return read_text


def assert_is_truth(frame):
    assert frame.site.tolist() == TRUTH.site.tolist()
    np.testing.assert_array_equal(frame[["dose", "cost"]].astype(float), TRUTH[["dose", "cost"]])


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, form):
    assert_is_truth(read(FORMS[form]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEAD, "no rows"),
        (CLEAN + "Total,12,19188.25\n", "Line 7 is marked 'Total'"),
        (CLEAN.replace("3.0", "3,0"), "Line 5 .* more cells than the header"),
        (CLEAN.replace("3.0", "3,0,0"), "line 5 has too many cells"),
        (CLEAN.replace("Malmö", '"Malmö', 1), "needs quotes"),
        ("site;dose;cost\na;1;1.200\nb;2;980\n", r"'1\.200' on line 2.*--decimal"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
    ],
)
def test_what_cannot_be_read_safely_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    text = "site;dose;cost\na;1;1.200\nb;2;980\n"
    assert read(text, decimal=",").cost.tolist() == [1200, 980]
    assert read(text, decimal=".").cost.tolist() == [1.2, 980]
    assert read(text.replace(";1;", ";1,5;")).cost.tolist() == [1200, 980]
    assert_is_truth(read(CLEAN.encode("cp1252"), encoding="cp1252"))


def test_a_lone_column_may_have_decimal_commas(read):
    assert read("cost\n1,5\n2,25\n", {"cost"}).cost.tolist() == [1.5, 2.25]


def test_identifiers_keep_their_digits(read):
    frame = read("a,b\n007,12345678901234567\n7,12345678901234568\n", {"a", "b"})
    assert frame.nunique().tolist() == [2, 2]


def test_floats_are_read_exactly(read, rng):
    frame = pd.DataFrame({"cost": rng.normal(size=200) * 10.0 ** rng.integers(-9, 9, 200)})
    assert read(frame.to_csv(), {"cost"}).cost.tolist() == frame.cost.tolist()


def test_a_workbook_is_searched_for_the_table(tmp_path):
    path = tmp_path / "book.xlsx"
    typed_as_text = TRUTH.assign(cost=[1200.5, "980", " 15000,25", 7.5, 2000])
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Costs by site"]}).to_excel(book, sheet_name="Cover")
        typed_as_text.to_excel(book, sheet_name="Data", startrow=3, startcol=2, index=False)
    frame, lines = read_file(path, WANTED)
    assert_is_truth(frame)
    assert lines.tolist() == [5, 6, 7, 8, 9]


def test_two_sheets_that_fit_need_a_choice(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        TRUTH.head(2).to_excel(book, sheet_name="2023")
        TRUTH.to_excel(book, sheet_name="2024")
    with pytest.raises(InputError, match=r"'2023', '2024'.*--sheet"):
        read_file(path, WANTED)
    with pytest.raises(InputError, match="Unknown sheet"):
        read_file(path, WANTED, sheet="2025")
    assert_is_truth(read_file(path, WANTED, sheet="2024")[0])


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match="not a readable"):
        read_file(tmp_path / name, WANTED)


def test_a_header_in_another_case_or_on_two_lines(tmp_path):
    file = tmp_path / "data.csv"
    file.write_text("".join(["A title\n", 'SITE,"Dose\n(mg)",Cost\n', *BODY]), "utf-8")
    frame = read_file(file, {"site", "dose (mg)", "cost"})[0]
    assert list(frame) == ["site", "dose (mg)", "cost"] and list(frame.cost) == list(TRUTH.cost)


def test_stray_quotation_marks_swallow_no_row(tmp_path):
    file = tmp_path / "data.csv"
    file.write_text("".join([HEAD, BODY[0], '"', *BODY[1:3], 'x"', *BODY[3:]]), "utf-8")
    with pytest.raises(InputError, match=r"Line 3 .* quotation mark"):
        read_file(file, WANTED)
    file.write_text(
        CLEAN.replace("None", '"Two lines,\nof prose"').replace("Malmö", '5" nail'), "utf-8"
    )
    assert list(read_file(file, WANTED)[0].cost) == list(TRUTH.cost)


def test_labels_that_differ_only_in_case():
    frame = pd.DataFrame({"sex": ["Male", "male", "Male", "female", None]})
    with pytest.raises(InputError, match="'Male' and 'male'"):
        settle_case(frame, {"sex"}, None)
    settle_case(frame, {"sex"}, "keep")
    assert frame.sex.nunique() == 3
    settle_case(frame, {"sex"}, "ignore")
    assert frame.sex.value_counts().to_dict() == {"Male": 3, "female": 1}


@pytest.mark.parametrize("late", ["007", "1e3", "NA", " 5 ", "inf", "\u22125", '"6"', "x"])
def test_a_late_cell_reads_the_same_in_a_ragged_file(tmp_path, late):
    text = "id,y\n" + "".join(f"{k},{k / 7}\n" for k in range(1, 3000)) + f"{late},{late}\n1,2\n"
    frames = []
    for name, footnote in (("even.csv", ""), ("ragged.csv", "Source: the registry\n")):
        (tmp_path / name).write_text(text + footnote, encoding="utf-8")
        frames.append(read_file(tmp_path / name, {"id", "y"})[0])
    pd.testing.assert_frame_equal(*frames)
    assert frames[0].y[6] == 1 and (late != "007" or frames[0].id[2999] == "007")
