"""A whole table of quotes, in which a cell may have no value."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from asymcli.core import capacity
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.tables.cells import Batch, as_text
from asymcli.tables.read import Table

_NO_VALUE = r"(?i)^(|[-–—.]+|nan?|nat|#?n/a.*|n\.a\.|null|none)$"


class Sheet:
    def __init__(self, table: Table) -> None:
        self.table, self.source = table, table.source
        self._batches = table.whole("quotes", capacity.QUOTE_ROWS)
        self.rows = np.concatenate([batch.rows for batch in self._batches])
        self._captions = [_captions(batch) for batch in self._batches]

    def name(self, column: int) -> str:
        return " ".join(self.table.header[column].split())

    def error(self, index: int, column: int, problem: str) -> InputError:
        return self.table.error(self.rows[index], column, problem)

    def distinct(self, column: int) -> tuple[list[str], np.ndarray]:
        """The column's different texts, and each row's position among them."""
        encoded = pa.concat_arrays(self._texts(column)).dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def numbers(self, column: int) -> Column:
        """NaN where there is none. A header such as `Rate (%)` gives the unit."""
        parts, in_percent = [], bool(re.search(r"%|pct|percent", self.name(column), re.IGNORECASE))
        for batch, text in zip(self._batches, self._texts(column), strict=True):
            filled = pc.not_equal(text, "").to_numpy(zero_copy_only=False)
            parts.append(np.full(len(batch), np.nan))
            if filled.any():
                unit = 100.0 if in_percent and not pc.match_substring(text, "%").true_count else 1.0
                parts[-1][filled] = self.table.numbers(batch.only(filled), column) / unit
        return np.concatenate(parts)

    def _texts(self, column: int) -> list[pa.Array]:
        texts = [pc.utf8_trim_whitespace(as_text(batch.columns[column])) for batch in self._batches]
        return [
            pc.if_else(pc.or_(pc.match_substring_regex(text, _NO_VALUE), captions), "", text)
            for text, captions in zip(texts, self._captions, strict=True)
        ]


def _captions(batch: Batch) -> pa.Array:
    """Rows that only head a section or end the table: one text, perhaps once for each side."""
    filled = sum(pc.binary_length(as_text(cells)).to_numpy() > 0 for cells in batch.columns)
    return pa.array(np.less_equal(filled, 2 if len(batch.columns) >= 10 else 1))
