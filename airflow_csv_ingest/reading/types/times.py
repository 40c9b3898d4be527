"""Dates, times and timestamps."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow
from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.types import zones
from airflow_csv_ingest.reading.types.conversion import Context, Converted, Converter, Fault
from airflow_csv_ingest.reading.types.inferred_format import InferredFormat
from airflow_csv_ingest.reading.types.time_advice import why_unreadable
from airflow_csv_ingest.reading.types.time_shapes import TimeShape, time_shapes
from airflow_csv_ingest.reading.types.zones import SECONDS_PER_DAY

MICROS_PER_SECOND = 1_000_000
FIRST_SECOND = -62_135_596_800  # of the year 1, counted from 1970
LAST_SECOND = 253_402_300_799  # of the year 9999
_TIME_OF_DAY_ADVICE = "make the column a timestamp, or take the day from one with `sql`"
_UTC_NAMES = ("z", "utc", "gmt")
ARROW_TYPES = {
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "+00:00"),
    "time": pa.time64("us"),
}


class TimeConverter(Converter):
    """Finds whether the column's day or month comes first, and reads its values shape by shape."""

    inferred: InferredFormat

    def __init__(self, column: ColumnSpec, context: Context) -> None:
        super().__init__(column, context)
        setting = "format.date_order to dmy or mdy"
        self.inferred = InferredFormat(column, self.format.date_order, setting, context.whole_file)
        self._needed_proof = False
        self._proved_by_calendar = False

    @property
    def arrow_type(self) -> pa.DataType:
        return ARROW_TYPES[self.type.kind]

    def observe(self, texts: pa.Array, lines: Ints) -> None:
        self._learn_date_order(self._shapes(texts), texts, lines)

    def note(self) -> str | None:
        order = self.inferred.choice
        if self.inferred.declared or not order:
            return None
        if order == "dmy" and not self._needed_proof:
            return None
        return (
            f"column {self.column.name} showed that its dates are {order}. "
            f"Set format.date_order: {order}, since another file may not show it"
        )

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        shapes = self._shapes(texts)
        self._require_date_order(shapes, texts, lines)

        micros = np.zeros(len(texts), np.int64)
        readable = np.zeros(len(texts), bool)
        rows_by_reason: dict[str, Mask] = {}
        for shape in shapes:
            values, valid, shape_faults = self._read(shape)
            if len(shapes) > 1:
                clash = readable[shape.rows] & (micros[shape.rows] != values)
                shape_faults.append(Fault(clash, "means different things under two of the column's formats"))
            valid_rows = shape.rows[valid]
            micros[valid_rows] = values[valid]
            readable[valid_rows] = True
            for rows, reason in shape_faults:
                faulty_rows = shape.rows[rows & valid]
                if faulty_rows.size:
                    marked = rows_by_reason.setdefault(reason, np.zeros(len(texts), bool))
                    marked[faulty_rows] = True

        faults = self._unreadable_faults(~readable, texts)
        faults += [Fault(rows, reason) for reason, rows in rows_by_reason.items()]
        if self.type.kind == "date":
            days = micros // (SECONDS_PER_DAY * MICROS_PER_SECOND)
            return Converted(to_arrow(days.astype(np.int32), self.arrow_type), faults)
        return Converted(to_arrow(micros, self.arrow_type), faults)

    def _shapes(self, texts: pa.Array) -> list[TimeShape]:
        return list(time_shapes(texts, self.column, self.format.language))

    def _require_date_order(self, shapes: list[TimeShape], texts: pa.Array, lines: Ints) -> None:
        """Refuse the file if a date reads in two ways and nothing in its column decides between them."""
        ambiguous = self._learn_date_order(shapes, texts, lines)
        self.inferred.resolve(ambiguous, texts, lines)
        if ambiguous.any() and not self.inferred.choice:
            example = self.inferred.first_example(ambiguous, texts, lines)
            raise self.inferred.refusal(example, "no date in the column shows which is meant")

    def _learn_date_order(self, shapes: list[TimeShape], texts: pa.Array, lines: Ints) -> Mask:
        """Take the proofs of the order from these dates, and mark those whose meaning depends on it."""
        ambiguous = np.zeros(len(texts), bool)
        if self.inferred.declared:
            return ambiguous
        only_dmy = np.zeros(len(texts), bool)
        only_mdy = np.zeros(len(texts), bool)
        for shape in shapes:
            if not shape.has("first"):
                continue
            as_dmy, valid_dmy = shape.days("dmy")
            as_mdy, valid_mdy = shape.days("mdy")
            if shape.text("mark").startswith("."):  # those who write dots put the day first
                only_dmy[shape.rows] = valid_dmy
            else:
                only_dmy[shape.rows] = valid_dmy & ~valid_mdy
                self._needed_proof = True
            only_mdy[shape.rows] = valid_mdy & ~valid_dmy
            ambiguous[shape.rows] = valid_dmy & valid_mdy & (as_dmy != as_mdy)
            if (valid_dmy != valid_mdy).any():
                self._proved_by_calendar = True
        self.inferred.assume(None if self._proved_by_calendar else "dmy")
        self.inferred.add_proofs({"dmy": only_dmy, "mdy": only_mdy}, texts, lines)
        return ambiguous

    def _read(self, shape: TimeShape) -> tuple[Ints, Mask, list[Fault]]:
        """Return the values in microseconds, which of them the calendar and the clock have, and the faults of those."""
        seconds, valid = self._seconds_as_written(shape)
        faults = [Fault(shape.has_unclear_century(), "may be of either century; set `years_from` on the column")]

        kept_digits = 6 if self.type.scale is None else self.type.scale
        fraction, inexact = shape.microseconds(kept_digits)
        if shape.has("before_1970"):
            fraction = -fraction
        if shape.has("fraction"):  # the end of 9999 often stands for "never", so rounding must not pass it
            largest = MICROS_PER_SECOND - 10 ** (6 - kept_digits)
            fraction = np.where(seconds == LAST_SECOND, np.minimum(fraction, largest), fraction)
        if self.type.kind != "date":
            if not self.column.options.round:
                faults.append(self.would_round(inexact))
        elif shape.has("hour"):
            after_midnight = (seconds % SECONDS_PER_DAY != 0) | (fraction != 0) | inexact
            faults.append(Fault(after_midnight, f"has a time of day, which date would drop; {_TIME_OF_DAY_ADVICE}"))

        if self.type.kind == "timestamptz":
            seconds, valid_zone, zone_faults = self._in_utc(shape, seconds)
            return seconds * MICROS_PER_SECOND + fraction, valid & valid_zone, faults + zone_faults
        if shape.has("zone") or shape.has("zone_name") or shape.has("epoch"):
            what = "is counted in UTC" if shape.has("epoch") else "has a zone or an offset"
            faults.insert(0, Fault(valid, f"{what}, which {self.type.name} would drop; timestamptz keeps it"))
        return seconds * MICROS_PER_SECOND + fraction, valid, faults

    def _seconds_as_written(self, shape: TimeShape) -> tuple[Ints, Mask]:
        """Return the whole seconds since 1970, or since midnight for a time, and which values are real."""
        seconds: Ints = np.zeros(len(shape.rows), np.int64)
        valid = np.ones(len(shape.rows), bool)
        if shape.has("epoch"):
            seconds = -shape.number("epoch") if shape.has("before_1970") else shape.number("epoch")
            return seconds, (seconds >= FIRST_SECOND) & (seconds <= LAST_SECOND)
        if self.type.kind != "time":
            days, valid = shape.days(self.inferred.choice or "dmy")
            seconds = np.where(valid, days, 0).astype(np.int64) * SECONDS_PER_DAY
        if shape.has("hour"):
            clock, valid_clock = shape.seconds()
            return seconds + np.where(valid_clock, clock, 0), valid & valid_clock
        return seconds, valid

    def _in_utc(self, shape: TimeShape, seconds: Ints) -> tuple[Ints, Mask, list[Fault]]:
        """Shift times by their own zone, or else by the feed's. Also tell which offsets are real."""
        every_row = np.ones(len(seconds), bool)
        zone = self.format.timezone
        name = shape.text("zone_name") or shape.text("fixed_zone")
        if shape.has("zone") or shape.has("epoch") or name in _UTC_NAMES:
            offset, valid = shape.utc_offset()
            return seconds - offset, valid, []
        if name and zone:
            offset, is_used = zones.offsets_by_name(zone, name, seconds)
            reason = f"has a zone that {zone} (format.timezone) does not use on that day"
            return seconds - offset, every_row, [Fault(~is_used, reason)]
        if name:
            reason = "has the short name of a zone, which several may share; set format.timezone to the one meant"
            return seconds, every_row, [Fault(every_row, reason)]
        if zone:
            seconds, faults = self._local_to_utc(seconds, zone)
            return seconds, every_row, faults
        return seconds, every_row, [Fault(every_row, "has no offset; set format.timezone to the zone of such times")]

    def _local_to_utc(self, seconds: Ints, zone: str) -> tuple[Ints, list[Fault]]:
        """Shift local times to UTC. `format.dst` decides about those that daylight saving skips or repeats."""
        before, after = zones.offsets(zone, seconds)
        offset = np.minimum(before, after) if self.format.dst == "later" else np.maximum(before, after)
        faults = []
        if self.format.dst == "refuse":
            advice = f"by daylight saving in {zone}; set format.dst to earlier or later"
            faults.append(Fault(before < after, f"is skipped {advice}"))
            faults.append(Fault(before > after, f"is repeated {advice}"))
        return seconds - offset, faults

    def _unreadable_faults(self, unreadable: Mask, texts: pa.Array) -> list[Fault]:
        """Give the unreadable values of each shape the reason that fits it."""
        if not unreadable.any():
            return []
        patterns, ids = arrays.shapes(texts)
        ids_by_reason = defaultdict(list)
        for id in np.unique(ids[unreadable]).tolist():
            reason = why_unreadable(patterns[id], self.column, self.format.language, self.inferred.choice)
            ids_by_reason[reason].append(id)
        return [Fault(unreadable & np.isin(ids, chosen), reason) for reason, chosen in ids_by_reason.items()]
