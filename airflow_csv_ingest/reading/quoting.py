"""Finding which bytes of a text are quoted or escaped, for the whole text at once."""

import numpy as np

from airflow_csv_ingest.reading.arrays import Bytes, Ints, Mask, positions_of, ranks_within, runs
from airflow_csv_ingest.reading.records import LONG_DELIMITER_REST, LONG_DELIMITER_START, Dialect

LF = ord("\n")
CR = ord("\r")


def mask_escaped(data: Bytes, escape: str, dialect: Dialect) -> tuple[Bytes, Ints]:
    """Return the text with a letter in place of each escaped character, and where the escapes are.

    An escape before a character that has no special meaning is plain text.
    """
    escapes = positions_of(data == ord(escape))
    _, run_lengths = runs(escapes)
    itself_escaped = ranks_within(run_lengths) % 2 == 1
    escapes = escapes[~itself_escaped & (escapes < len(data) - 1)]
    special = f"\r\n{escape}{dialect.quote or ''}".encode()
    escapes = escapes[np.isin(data[escapes + 1], [*special, dialect.delimiter_byte])]
    before_crlf = escapes[(data[escapes + 1] == CR) & (data.take(escapes + 2, mode="clip") == LF)]
    masked = data.copy()
    masked[escapes + 1] = ord("x")
    masked[before_crlf + 2] = ord("x")
    return masked, escapes


class Quotes:
    """Decides for all runs of quotes at once which of them open and close fields.

    An even run never changes whether we are inside a field. An odd run at the start of a field flips it. Any other
    odd run leaves us outside: it closes the field, or is an inch mark. So the state is a count since the last such run.
    """

    def __init__(self, data: Bytes, quote: str, delimiter: int) -> None:
        self._data = data
        self._delimiter = delimiter
        self._run_starts, self._run_lengths = runs(positions_of(data == ord(quote)))

        is_odd = (self._run_lengths & 1).astype(bool)
        starts_field = self._at_field_edge(self._run_starts - 1, forwards=False)
        flips = np.cumsum(is_odd & starts_field, dtype=np.int32)
        flips_at_last_reset = np.maximum.accumulate(flips * (is_odd & ~starts_field))
        inside_after = ((flips - flips_at_last_reset) & 1).astype(bool)

        # One item for the text before the first run, and one for the text after each run.
        self._inside = np.concatenate([[False], inside_after])
        inside_before = self._inside[:-1]
        self._opens_field = starts_field & ~inside_before
        self._in_quoted_field = starts_field | inside_before
        run_ends = self._run_starts + self._run_lengths - 1
        self._opening = self._run_starts[self._opens_field]
        self._closing = run_ends[self._in_quoted_field & ~inside_after]

    def outside(self, positions: Ints) -> Mask:
        """Mark those of the rising positions that are not between quotes."""
        between_runs = np.diff(np.searchsorted(positions, self._run_starts), prepend=0, append=len(positions))
        return np.repeat(~self._inside, between_runs)

    def first_followed_by_text(self) -> tuple[int, int] | None:
        """Return the two quotes of the first field that goes on after its closing quote, as `"a"b` does."""
        stray = np.flatnonzero(~self._at_field_edge(self._closing + 1, forwards=True))
        if not stray.size:
            return None
        return int(self._opening[stray[0]]), int(self._closing[stray[0]])

    def doubled(self) -> Ints:
        """Return where the first quote of each `""` inside a field is."""
        pair_counts = (self._run_lengths - self._opens_field) // 2 * self._in_quoted_field
        with_pairs = np.flatnonzero(pair_counts)
        first_pairs = (self._run_starts + self._opens_field)[with_pairs]
        pair_counts = pair_counts[with_pairs]
        positions: Ints = np.repeat(first_pairs, pair_counts) + 2 * ranks_within(pair_counts)
        return positions

    def quoted_fields(self, separators: Ints) -> tuple[Ints, Ints, Ints]:
        """Return which of the fields that end at `separators` are quoted, and where their contents start and end."""
        count = np.searchsorted(self._opening, separators[-1]) if separators.size else 0
        opening = self._opening[:count]
        return np.searchsorted(separators, opening), opening + 1, self._closing[:count]

    def _at_field_edge(self, positions: Ints, forwards: bool) -> Mask:
        """Mark the positions from which only padding leads to the end, or back to the start, of the field."""
        found = self._data.take(positions, mode="clip")
        padded = np.flatnonzero(self._is_padding(found))
        if padded.size:
            starts, lengths = runs(positions_of(self._is_padding(self._data)))
            run = np.searchsorted(starts, positions[padded], "right") - 1
            positions = positions.copy()
            positions[padded] = starts[run] + lengths[run] if forwards else starts[run] - 1
            found = self._data.take(positions, mode="clip")
        at_separator: Mask = (found == self._delimiter) | (found == LF) | (found == CR)
        if self._delimiter == LONG_DELIMITER_START:
            at_separator |= found == LONG_DELIMITER_REST
        return at_separator | (positions < 0) | (positions >= len(self._data))

    def _is_padding(self, data: Bytes) -> Mask:
        is_space: Mask = (data == ord(" ")) | (data == ord("\t"))
        if self._delimiter in b" \t":
            is_space &= data != self._delimiter
        return is_space
