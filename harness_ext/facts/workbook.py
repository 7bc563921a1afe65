"""Excel workbooks, turned into the text of tables."""

import csv
import io
import zipfile
from pathlib import Path
from typing import Any

from steer_lm.errors import InputError
from steer_lm.files import MAX_FILE_BYTES, read_bytes

# Only the first two can be read. The others are told how to be saved.
SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def read_sheets(path: Path) -> dict[str, str]:
    """Each visible sheet as CSV, by its name. A line's number is its row's."""
    import openpyxl

    content = io.BytesIO(read_bytes(path))
    try:
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > MAX_FILE_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of 1 GiB.")
        sheets = openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets
        return {sheet.title: _as_csv(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    except InputError:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(
            f"{path} cannot be read as an Excel workbook. Save it as .xlsx or as UTF-8 CSV."
        ) from None


def _as_csv(sheet: Any) -> str:
    # Some programs state a size that is too small, which would cut rows off.
    sheet.reset_dimensions()
    text = io.StringIO()
    csv.writer(text).writerows(map(_shown, row) for row in sheet.iter_rows())
    return text.getvalue()


def _shown(cell: Any) -> str:
    if cell.value is None:
        return ""
    if cell.is_date:
        return str(cell.value).removesuffix(" 00:00:00")
    if cell.data_type == "n":
        is_percent = "%" in cell.number_format
        return f"{100 * cell.value:.15g}%" if is_percent else f"{cell.value:.15g}"
    return " ".join(str(cell.value).split())
