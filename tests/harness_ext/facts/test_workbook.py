from datetime import date

import openpyxl
import pytest

from harness_ext.facts.catalog import load_dataset
from steer_lm import InputError

HEADER = ["Question", "Answer", "From", "To"]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def answers(book, folder):
    book.save(folder / "facts.xlsx")
    questions = load_dataset("custom", folder / "facts.xlsx").split("test")
    return {question.text: question.answers for question in questions}


def test_dates_numbers_and_text_are_read_from_the_sheet_that_holds_the_facts(tmp_path):
    rows = [
        ["Our facts"],
        [],
        HEADER,
        ["Who?", 'Zoë, "Z"', date(2010, 3, 1), date(2011, 5, 15)],
        ["Who?", "Bo\nJr", date(2011, 5, 15)],
        ["How many?", 1984.0, 2010, 2010],
        ["What rate?", 0.0525, 2011, 2011],
        ["When?", date(2010, 5, 3), 2010, 2010],
    ]
    book = workbook(Notes=[["Read me"]], Facts=rows, Old=[HEADER, ["Who?", "Al", 2010, 2010]])
    book["Facts"]["B7"].number_format = "0.00%"
    book["Old"].sheet_state = "hidden"
    assert answers(book, tmp_path) == {
        "Who?": {2010: ('Zoë, "Z"',), 2011: ("Bo Jr",)},
        "How many?": {2010: ("1984",)},
        "What rate?": {2011: ("5.25%",)},
        "When?": {2010: ("2010-05-03",)},
    }


def test_an_error_names_the_row(tmp_path):
    rows = [[], HEADER, ["Who?", "Bo\nJr", 2010, 2011], [], ["Who?", "Al", "soon", 2012]]
    with pytest.raises(InputError, match="line 5: 'soon'"):
        answers(workbook(Facts=rows), tmp_path)


def test_facts_on_two_sheets_are_refused_rather_than_halved(tmp_path):
    rows = [HEADER, ["Who?", "Bo", 2010, 2011]]
    with pytest.raises(InputError, match="sheets Dev, Test"):
        answers(workbook(Dev=rows, Test=rows), tmp_path)


@pytest.mark.parametrize("name", ["cut.xlsx", "old.xls"])
def test_what_is_no_workbook_is_told_how_to_be_saved(tmp_path, name):
    workbook().save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(InputError, match=r"Save it as \.xlsx"):
        load_dataset("custom", path)
