"""Reads chosen columns of a user's CSV, TSV or JSON file.

A reader asks for columns by role: "path", "text" or "label". An option such as `text_column` says
which column has that role, and the default is the column of the same name.
"""

from rnnfast._data.tables._numbers import Numbers, read_numbers
from rnnfast._data.tables._table import (
    FORMAT_OF_SUFFIX,
    WORKBOOKS,
    Table,
    named_columns,
    names_in_header,
    read_table,
)

__all__ = [
    "FORMAT_OF_SUFFIX",
    "WORKBOOKS",
    "Numbers",
    "Table",
    "named_columns",
    "names_in_header",
    "read_numbers",
    "read_table",
]
