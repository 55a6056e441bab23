import csv

import openpyxl
import pytest


@pytest.fixture(params=[".csv", ".xlsx"])
def table(request, tmp_path):
    """Save rows as text, and again as a workbook."""
    path = tmp_path / f"survey{request.param}"

    def save(rows):
        if request.param == ".csv":
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(rows)
        else:
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append([None if cell == "" else cell for cell in row])
            book.save(path)
        return path

    return save


@pytest.fixture
def saved(tmp_path):
    def save(content, name="survey.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save
