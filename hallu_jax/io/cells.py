"""Lists and mappings that a table holds as text."""

import ast
import contextlib
import json
from typing import Any


def spelled_value(cell: Any) -> Any:
    """The list or mapping that a cell spells as JSON or as Python does; anything else as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "(", "{")):
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                if isinstance(value := parse(cell.strip()), list | tuple | dict):
                    return value
    return cell
