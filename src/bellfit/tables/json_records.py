"""Reading JSON Lines, and an array of records."""

import io
import json
from collections import defaultdict

import numpy as np

from bellfit.base.errors import InputError
from bellfit.tables.contents import Contents
from bellfit.tables.frames import check_width, frame_of


def read_json(text: bytes, name: str) -> Contents:
    """Read JSON Lines, or one array of records. Unlike Polars, Python takes NaN and names a faulty line."""
    is_array = text.lstrip().startswith(b"[")
    numbered = [(1, text)] if is_array else [item for item in enumerate(io.BytesIO(text), 1) if item[1].strip()]
    columns: defaultdict[str, list[object]] = defaultdict(list)
    rows = 0
    for line, document in numbered:
        try:
            parsed = json.loads(document.rstrip().decode())
        except (ValueError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            raise InputError(f"{name}, line {line} is not JSON. Write one whole object a line.") from error
        for record in parsed if is_array else [parsed]:
            if not isinstance(record, dict):
                raise InputError(f"{name}, line {line} holds a value that is not an object. Write one object a row.")
            for key, value in record.items():
                if len(column := columns[key]) < rows:
                    column += [None] * (rows - len(column))
                    check_width(len(columns), name)
                column.append(value)
            rows += 1
    frame = frame_of({key: column + [None] * (rows - len(column)) for key, column in columns.items()}, name)
    return Contents(frame, None if is_array else np.array([line for line, _ in numbered]))
