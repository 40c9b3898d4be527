"""Dates, times and timestamps."""

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow
from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.types import zones
from airflow_csv_ingest.reading.types.conversion import NULL_ADVICE, Context, Converted, Converter, Fault
from airflow_csv_ingest.reading.types.inferred_format import InferredFormat, first_example
from airflow_csv_ingest.reading.types.time_shapes import TimeShape, time_shapes
from airflow_csv_ingest.reading.types.zones import SECONDS_PER_DAY

MICROS_PER_SECOND = 1_000_000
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
        self.inferred = InferredFormat(column.name, self.format.date_order, setting, context.scan_file)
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

        faults = [Fault(~readable, self._why_unreadable())]
        faults += [Fault(rows, reason) for reason, rows in rows_by_reason.items()]
        if self.type.kind == "date":
            days = micros // (SECONDS_PER_DAY * MICROS_PER_SECOND)
            return Converted(to_arrow(days.astype(np.int32), self.arrow_type), faults)
        return Converted(to_arrow(micros, self.arrow_type), faults)

    def _shapes(self, texts: pa.Array) -> list[TimeShape]:
        return list(time_shapes(texts, self.column.options.format, time_only=self.type.kind == "time"))

    def _require_date_order(self, shapes: list[TimeShape], texts: pa.Array, lines: Ints) -> None:
        """Refuse the file if a date reads in two ways and nothing in its column decides between them."""
        ambiguous = self._learn_date_order(shapes, texts, lines)
        self.inferred.resolve(ambiguous, texts, lines)
        if ambiguous.any() and not self.inferred.choice:
            example = first_example(ambiguous, texts, lines)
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
        seconds: Ints = np.zeros(len(shape.rows), np.int64)
        valid = np.ones(len(shape.rows), bool)
        faults = []
        if self.type.kind != "time":
            days, valid = shape.days(self.inferred.choice or "dmy")
            seconds = np.where(valid, days, 0).astype(np.int64) * SECONDS_PER_DAY

        fraction: Ints = np.zeros(len(shape.rows), np.int32)
        if shape.has("hour"):
            clock, valid_clock = shape.seconds()
            seconds = seconds + np.where(valid_clock, clock, 0)
            valid = valid & valid_clock
            fraction, inexact = shape.microseconds(6 if self.type.scale is None else self.type.scale)
            if self.type.kind == "date":
                after_midnight = (clock != 0) | (fraction != 0) | inexact
                faults.append(Fault(after_midnight, "has a time of day, which date would drop"))
            elif not self.column.options.round:
                faults.append(self.would_round(inexact))

        if self.type.kind != "timestamptz":
            if shape.has("zone"):
                faults.append(Fault(valid, f"has an offset, which {self.type.name} would drop; timestamptz keeps it"))
        elif shape.has("zone"):
            offset, valid_offset = shape.utc_offset()
            seconds = seconds - offset
            valid = valid & valid_offset
        elif self.format.timezone:
            seconds, zone_faults = self._local_to_utc(seconds, self.format.timezone)
            faults += zone_faults
        else:
            faults.append(Fault(valid, "has no offset; set format.timezone to the zone of such times"))
        return seconds * MICROS_PER_SECOND + fraction, valid, faults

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

    def _why_unreadable(self) -> str:
        what = "time" if self.type.kind == "time" else "date"
        formats = self.column.options.format
        if formats:
            return f"is not a real {what} in the column's format {' or '.join(formats)}"
        order = f" (read as {self.inferred.choice}, see format.date_order)" if self.inferred.choice else ""
        advice = "another spelling, such as a two-digit year, needs the column's `format`"
        return f"is not a real {what}{order}; {advice}{NULL_ADVICE}"
