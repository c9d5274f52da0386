"""A CSV file as people save it, as columns of text."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hmm_sched_env._support.arrays import BoolArray, IntArray
from hmm_sched_env._support.checks import printable, quoted
from hmm_sched_env._support.files import PathLike
from hmm_sched_experiments.logs.column_names import find_columns
from hmm_sched_experiments.logs.csv_layout import SAMPLE_LINES, Layout, find_layout, refuse_rows_of_units, split

MAX_BYTES = 2**32
_SAMPLE_BYTES, _BLOCK_BYTES = 2**21, 2**22
_LINE_WITH_ODD_QUOTES = re.compile(rb'^(?:[^"\n]*+"[^"\n]*+")*+[^"\n]*+"[^"\n]*+$', re.MULTILINE)


class Sheet(NamedTuple):
    """The wanted columns of one file or frame, without outer spaces."""

    columns: dict[str, pa.ChunkedArray]
    lines: IntArray  # (rows,) where each row is in the file
    skipped: int = 0  # lines under the header that are not rows
    separator: str = ","


def read_csv(path: PathLike, names: Sequence[str], every: bool, has_keys: bool, skip_rows: int, encoding: str) -> Sheet:
    """Return the text in the named columns, or in every one.

    A title above the header, blank lines, comments, repeated headers and R's unnamed first column are left out.
    A row of empty cells is an unread step in a file of nothing but readings. It is padding if the file has keys, such
    as times or labels, or any other column.
    """
    content = _as_utf8(path, encoding)
    head = content[:_SAMPLE_BYTES].splitlines(keepends=True)[: SAMPLE_LINES + skip_rows]
    sample = [line.decode(errors="ignore") for line in head]
    layout = find_layout(sample, names, skip_rows)
    places = find_columns(layout.titles, names, every)
    refuse_rows_of_units(sample, layout)

    body = memoryview(content)[sum(map(len, head[: layout.lines_above])) :]
    cells, lines, n_odd_lines = _parse(body, layout)
    has_extra_cell = ~_all_empty(cells[layout.end_cell :], len(lines))
    if has_extra_cell.any():
        line = lines[has_extra_cell.argmax()]
        raise ValueError(f"line {line} has {layout.width} cells, but the header has {len(layout.titles)}")
    columns = {name: _trimmed(cells[layout.first_cell + place]) for name, place in places.items()}

    is_header = np.logical_and.reduce([_equal(columns[name], layout.titles[place]) for name, place in places.items()])
    is_padding = _all_empty(list(columns.values()), len(lines))
    if is_padding.any():
        is_padding &= _all_empty([_trimmed(column) for column in cells], len(lines))
        if not has_keys and len(places) == len(layout.titles):
            is_padding &= _is_blank_line(content, lines, is_padding, len(layout.titles))
    is_row = ~(is_header | is_padding)
    if not is_row.any():
        raise ValueError("there are no rows under the header")
    if not is_row.all():
        columns = {name: column.filter(is_row) for name, column in columns.items()}
    skipped = skip_rows + n_odd_lines + int(np.count_nonzero(~is_row))
    return Sheet(columns, lines[is_row], skipped, layout.separator)


def _as_utf8(path: PathLike, encoding: str) -> bytes:
    if Path(path).stat().st_size > MAX_BYTES:
        raise ValueError("the file is past the limit of 4 GB; split it")
    content = Path(path).read_bytes()
    if encoding == "utf-8" and content.isascii():
        return content
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not {encoding} text; give --encoding, such as cp1252 or utf-16") from None
    except (LookupError, UnicodeError):
        raise ValueError(f"the file cannot be read in the encoding {quoted(encoding)}") from None


def _parse(body: memoryview, layout: Layout) -> tuple[list[Any], IntArray, int]:
    """Return every column, each row's line, and how many comments and other such lines were left out."""
    odd_rows: list[Any] = []  # of another width

    def leave_out(row: Any) -> str:
        odd_rows.append(row)
        if "\n" in row.text:
            return "error"
        cells = split(row.text, layout.separator)
        return "skip" if not any(cells) or cells[0].startswith("#") or cells == layout.header else "error"

    names = [str(place) for place in range(layout.width)]
    try:
        columns = pyarrow.csv.read_csv(
            pa.BufferReader(body or b"\n"),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=leave_out,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid as error:
        cause = _why_not_csv(bytes(body), odd_rows, layout)
        raise ValueError(cause or f"not valid CSV ({printable(error)[:100]})") from None
    records = np.arange(1, len(columns[0]) + len(odd_rows) + 1)
    lines = layout.lines_above + np.delete(records, [row.number - 1 for row in odd_rows])
    for column in columns:
        if _holds_any(column, b"\r\n"):
            breaks = pc.count_substring_regex(column, r"\r\n|\r|\n").to_numpy()
            lines += np.cumsum(breaks) - breaks
            # A note may run over several lines, but lines with a row's worth of separators were rows.
            separators = pc.count_substring(column, layout.separator).to_numpy()
            swallows_rows = (breaks > 0) & (separators >= layout.width - 1)
            if swallows_rows.any():
                raise ValueError(_stray_quote(lines[swallows_rows.argmax()]))
    return columns, lines, len(odd_rows)


def _why_not_csv(body: bytes, odd_rows: list[Any], layout: Layout) -> str | None:
    if odd_rows and "\n" not in odd_rows[-1].text:
        row = odd_rows[-1]
        line = row.number
        if b'"' in body:  # A quoted cell may hold line breaks, which Arrow does not count.
            line = body.count(b"\n", 0, body.find(b"\n" + row.text.encode()) + 1) + 1
        line += layout.lines_above
        return f"line {line} has {row.actual_columns} cells, but the rows of this log have {layout.width}"
    unclosed = _LINE_WITH_ODD_QUOTES.search(body)
    return unclosed and _stray_quote(layout.lines_above + body.count(b"\n", 0, unclosed.start()) + 1)


def _stray_quote(line: int) -> str:
    return f'line {line} opens a quote (") that takes in the rows after it; close it or remove it'


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells without outer spaces, or the quotes that a space before them kept from being read as such."""
    if not _holds_any(column, b' \t"\xa0'):
        return column
    column = pc.utf8_trim_whitespace(column)
    has_quotes = pc.any(pc.starts_with(column, '"')).as_py()
    return pc.replace_substring_regex(column, '^"(.*)"$', r"\1") if has_quotes else column


def _holds_any(column: pa.ChunkedArray, characters: bytes) -> bool:
    """Return whether any cell has one of these bytes. Searching the buffers is far quicker than searching each cell."""
    buffers = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
    return any(character in buffer for buffer in buffers for character in characters)


def _equal(column: pa.ChunkedArray, text: str) -> BoolArray:
    return pc.equal(column, text).to_numpy()


def _all_empty(columns: list[Any], rows: int) -> BoolArray:
    return np.logical_and.reduce([np.ones(rows, bool), *(_equal(column, "") for column in columns)])


def _is_blank_line(content: bytes, lines: IntArray, is_empty: BoolArray, width: int) -> BoolArray:
    """Return which empty rows had no separators. Between the rows of a single column, one could be an unread step."""
    line_sizes = np.fromiter(map(len, content.splitlines()), np.int64)
    row_sizes = line_sizes[np.minimum(lines, len(line_sizes)) - 1]
    is_blank = is_empty & (row_sizes < max(1, width - 1))
    follows_a_row = np.maximum.accumulate(~is_empty)
    precedes_a_row = np.maximum.accumulate(~is_empty[::-1])[::-1]
    is_ambiguous = is_blank & follows_a_row & precedes_a_row
    if width == 1 and is_ambiguous.any():
        line = lines[is_ambiguous.argmax()]
        raise ValueError(f"line {line} is blank, in a log of one column; write NA for an unread step or delete it")
    return is_blank
