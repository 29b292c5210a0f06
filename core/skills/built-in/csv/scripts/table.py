"""Reads a CSV file as spreadsheets save it."""

from __future__ import annotations

import argparse
import csv
import re
import sys
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path

MOST_ROWS = 1_000_000
BLANKS = {"", "na", "n/a", "nan", "null", "none", "-"}
_NUMBER = re.compile(r"[-+]?(?:(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,30})(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,2})?", re.I)
_DECIMAL_COMMA = str.maketrans(",.", ".,")


@dataclass
class Table:
    names: list[str]
    rows: list[list[str]]
    decimal_comma: bool

    def cells(self, index: int) -> list[str]:
        return [row[index].strip() if index < len(row) else "" for row in self.rows]

    def column(self, name: str) -> list[str]:
        folded = [each.casefold() for each in self.names]
        if (wanted := name.strip().casefold()) not in folded:
            sys.exit(f"There is no column {name!r}. There are: {', '.join(self.names)}.")
        return self.cells(self.names.index(name) if name in self.names else folded.index(wanted))

    def number(self, cell: str) -> float | None:
        bare = re.sub(r"[\s$€£¥%]", "", cell).replace("−", "-")
        bare = bare.translate(_DECIMAL_COMMA) if self.decimal_comma else bare
        return float(bare.replace(",", "")) if _NUMBER.fullmatch(bare) else None


def day_of(cell: str) -> date | None:
    found = re.match(r"(\d{4})[-/](\d\d?)(?:[-/](\d\d?))?(?:[T ]|$)", cell)
    try:
        return date(int(found[1]), int(found[2]), int(found[3] or 1)) if found else None
    except ValueError:
        return None


def figure(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".") if abs(value) >= 1 else f"{value:.3g}"


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("file", type=Path)
    options.add_argument("--encoding", default="utf-8-sig")
    options.add_argument("--decimal-comma", action="store_true")
    return options


def read(options: argparse.Namespace) -> Table:
    try:
        with options.file.open(newline="", encoding=options.encoding) as file:
            header = re.sub(r'"[^"]*"', "", next((line for line in file if line.strip()), ""))
            file.seek(0)
            reader = csv.reader(file, delimiter=max(",;\t|", key=header.count))
            rows = list(islice((row for row in reader if "".join(row).strip()), MOST_ROWS + 2))
    except UnicodeError:
        sys.exit(f"{options.file} isn't {options.encoding}. Try --encoding cp1252 or --encoding utf-16.")
    except (OSError, LookupError, csv.Error) as error:
        sys.exit(f"Can't read {options.file}: {error}.")
    if not 2 <= len(rows) <= MOST_ROWS + 1:
        sys.exit(f"{options.file} must have a header and 1 to {MOST_ROWS:,} rows. Group a longer one first.")
    return Table([name.strip() for name in rows[0]], rows[1:], options.decimal_comma)
