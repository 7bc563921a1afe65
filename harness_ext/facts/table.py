"""Questions in a spreadsheet: `question,answer,from,to` with an optional `split`."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from harness_ext.facts import workbook
from harness_ext.facts.cells import read_split, read_words, read_year
from harness_ext.facts.question import Question, id_from_text
from steer_lm.errors import InputError, suggestion
from steer_lm.files import read_text

MAX_YEAR_SPAN = 500
_COLUMNS = ("question", "answer", "from", "to", "year", "split")
_OPEN_ENDS = {"", "present", "now", "current", "today", "ongoing", "incumbent", "-", "–", "—"}
_HEADER_WITHIN_LINES = 50
_OTHER_NAMES = {
    "question": r"questions",
    "answer": r"answers",
    "from": r"(valid )?(from|start|begin|since)( ?(date|year))?|first year|(date|year) from",
    "to": r"(valid )?(to|end|until)( ?(date|year))?|last year|(date|year) to",
}


@dataclass(frozen=True)
class _Row:
    line: int
    question: str
    answer: str
    first: int
    last: int | None
    ends_mid_year: bool
    split: str | None


def read_table(path: Path) -> list[Question]:
    text = _sheet_of_facts(path) if path.suffix.lower() in workbook.SUFFIXES else read_text(path)
    try:
        rows = list(_read_rows(text))
        if not rows:
            return []
        earliest = min(rows, key=lambda row: row.first)
        latest = max(rows, key=lambda row: row.last or row.first)
        last_year = latest.last or latest.first
        if last_year - earliest.first >= MAX_YEAR_SPAN:
            raise _LineError(
                latest.line,
                f"{last_year} is past the limit of {MAX_YEAR_SPAN} years from {earliest.first} "
                f"(line {earliest.line}). Leave `to` empty for an answer that still holds",
            )
        by_question: dict[str, list[_Row]] = defaultdict(list)
        for row in rows:
            by_question[row.question].append(row)
        return [_question(group, last_year) for group in by_question.values()]
    except _LineError as error:
        raise InputError(f"{path}, {error}") from None


class _LineError(Exception):
    def __init__(self, line: int, cause: object) -> None:
        super().__init__(f"line {line}: {str(cause).rstrip('.')}.")


def _sheet_of_facts(path: Path) -> str:
    tables = {name: text for name, text in workbook.read_sheets(path).items() if _find_header(text)}
    if len(tables) > 1:
        raise InputError(
            f"{path} has facts on the sheets {', '.join(tables)}. Join them, or hide all but one."
        )
    return next(iter(tables.values()), "")


def _read_rows(text: str) -> Iterator[_Row]:
    if not (found := _find_header(text)):
        raise _LineError(1, "found no header; expected the columns question, answer, from, to")
    header_line, delimiter, typed = found
    header = _own_names(typed)
    _check_header(header_line, header)
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(
        lines[header_line:], delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = header_line + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells) and _names(cells) != typed:
                yield _read_row(line, header, cells)
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise _LineError(line, f"a quoted cell is not closed properly ({error})") from None
    except InputError as error:
        raise _LineError(line, error) from None


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _own_names(names: list[str]) -> list[str]:
    """A column under one of our own names comes first, and leaves its look-alikes as notes."""
    given = {*names, "from", "to"} if "year" in names else set(names)
    missing = {name: others for name, others in _OTHER_NAMES.items() if name not in given}

    def ours(name: str) -> str:
        words = re.sub(r"[\s_-]+", " ", name)
        return next((own for own, others in missing.items() if re.fullmatch(others, words)), name)

    return [ours(name) for name in names]


def _find_header(text: str) -> tuple[int, str, list[str]] | None:
    """The header's line number, its delimiter and its column names. Titles may stand above it."""
    lines = islice(io.StringIO(text, newline=""), _HEADER_WITHIN_LINES)
    for number, line in enumerate(lines, start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            if {"question", "answer"} <= set(_own_names(header := _names(cells))):
                return number, delimiter, header
    return None


def _check_header(line: int, header: list[str]) -> None:
    if repeated := [name for name in _COLUMNS if header.count(name) > 1]:
        raise _LineError(line, f"the column {repeated[0]} appears twice")
    if {"from", "to", "year"}.intersection(header) not in ({"from", "to"}, {"year"}):
        raise _LineError(line, "expected either the columns from and to, or one column year")
    # Ignoring a misspelt split column would put training questions in the test set.
    for name in header:
        if "split" not in header and (hint := suggestion(name, ["split"])):
            raise _LineError(line, f"the column {name} is unknown.{hint}")


def _read_row(line: int, header: list[str], cells: list[str]) -> _Row:
    named = max(index for index, name in enumerate(header) if name) + 1
    if any(cell.strip() for cell in cells[named:]):
        raise InputError("more cells than the header has; quote any text that holds a separator")
    row = defaultdict(str, zip(header, cells, strict=False))
    question, answer = read_words(row["question"], "question"), read_words(row["answer"], "answer")
    first, _ = read_year(row["year" if "year" in header else "from"])
    last: int | None = first
    ends_mid_year = False
    if "to" in header:
        is_open = row["to"].strip().lower() in _OPEN_ENDS
        last, ends_mid_year = (None, False) if is_open else read_year(row["to"])
    if last is not None and last < first:
        raise InputError(f"to ({last}) is before from ({first})")
    split = read_split(row["split"]) if row["split"].strip() else None
    return _Row(line, question, answer, first, last, ends_mid_year, split)


def _question(rows: list[_Row], last_year: int) -> Question:
    labelled = [row for row in rows if row.split]
    split = labelled[0].split if labelled else None
    answers: dict[int, tuple[str, ...]] = {}
    for row in rows:
        if row.split not in (None, split):
            raise _LineError(row.line, f"line {labelled[0].line} puts this question in {split}")
        last = row.last or last_year
        if row.ends_mid_year and any(_holds_year_end(other, last) for other in rows):
            last -= 1
        for year in range(row.first, last + 1):
            if row.answer not in (known := answers.get(year, ())):
                answers[year] = (*known, row.answer)
    text = rows[0].question
    return Question(id_from_text(text), text, answers, split or "test")


def _holds_year_end(row: _Row, year: int) -> bool:
    """Whether this answer began in `year` and was still true on its 31 December."""
    return row.first == year and not (row.last == year and row.ends_mid_year)
