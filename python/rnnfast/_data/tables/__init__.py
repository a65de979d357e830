"""Reads chosen columns of a user's CSV, TSV or JSON Lines file.

A command names the columns that it needs by role, such as "text". Each role has a flag,
`--text-column`, and is by default the column of that name.
"""

from rnnfast._data.tables._table import (
    FORMAT_OF_SUFFIX,
    WORKBOOKS,
    Table,
    add_columns,
    names_beside,
    read_table,
)

__all__ = ["FORMAT_OF_SUFFIX", "WORKBOOKS", "Table", "add_columns", "names_beside", "read_table"]
