"""Generated orders. A row depends only on the seed, its number and whether it has changed."""

import gzip
import zlib
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

COLUMNS = {
    "order_id": "bigint",
    "customer_id": "integer",
    "sku": "text",
    "quantity": "integer",
    "amount": "numeric(12,2)",
    "status": "text",
    "ordered_at": "timestamptz",
    "ships_on": "date",
    "gift": "boolean",
    "note": "text",
}
_WORDS = "leave at door|call first|fragile, this side up|no signature|gift wrap|back entrance|café downstairs"
CHUNK = 250_000


def _text(values):
    return pa.array(values).cast(pa.string())


def _join(*parts):
    return pc.binary_join_element_wise(*parts, "")


@dataclass(frozen=True)
class Orders:
    seed: int
    key_kind: str = "rising"
    width: int = 10
    european: bool = False
    currency: str = ""
    bad: str | None = None
    """What is wrong with one row in a hundred: its `value`, or a `constraint`."""
    shuffled: bool = False
    """Each file has its rows in an order of its own."""
    gzipped: bool = False

    @property
    def columns(self):
        key = {"rising": "bigint", "composite": "bigint"}.get(self.key_kind, self.key_kind)
        repeats = {f"{name}_{n}": type for n in range(1, 12) for name, type in list(COLUMNS.items())[1:]}
        return dict(list((COLUMNS | {"order_id": key} | repeats).items())[: self.width])

    @property
    def key(self):
        return ["sku", "order_id"] if self.key_kind == "composite" else ["order_id"]

    def but(self, **changes):
        return replace(self, **changes)

    def write(self, path, first, count, changed=lambda numbers: numbers < 0):
        delimiter = ";" if self.european else ","
        all_numbers = np.arange(first, first + count, dtype=np.uint64)
        if self.shuffled:
            np.random.default_rng([self.seed, zlib.crc32(path.name.encode())]).shuffle(all_numbers)
        if self.gzipped:
            path = path.with_name(f"{path.name}.gz")
        with gzip.open(path, "wb", compresslevel=6) if self.gzipped else open(path, "wb") as file:
            file.write((delimiter.join(self.columns) + "\n").encode())
            for start in range(0, count, CHUNK):
                numbers = all_numbers[start : start + CHUNK]
                fields = [self._field(name, numbers, changed(numbers)) for name in self.columns]
                lines = _join(pc.binary_join_element_wise(*fields, delimiter), "\n")
                file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
        return path

    def _random(self, name, numbers, below):
        mixed = numbers + np.uint64((self.seed * 7919 + int.from_bytes(name.encode())) % 2**61)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0x9E3779B97F4A7C15):
            mixed = (mixed ^ mixed >> 31) * np.uint64(multiplier)
        return ((mixed ^ mixed >> 29) % np.uint64(below)).astype(np.int64)

    def _field(self, name, numbers, changed):
        def random(below, salt=""):
            return self._random(name + salt, numbers, below)

        spoiled = self._random("bad", numbers, 100) == 0
        match name.rstrip("_0123456789"):
            case "order_id":
                return self._key(numbers, random)
            case "customer_id":
                return _text(random(500_000) + 1)
            case "sku":
                return _join("SKU-", _text(random(90_000) + 10_000))
            case "quantity":
                quantities = _text(random(20) + 1)
                return (
                    pc.if_else(spoiled, {"value": "n/a", "constraint": "0"}[self.bad], quantities)
                    if self.bad
                    else quantities
                )
            case "amount":
                cents = random(200_000) + 100 * changed
                mark = "," if self.european else "."
                return _join(self.currency, _text(cents // 100), mark, pc.ascii_lpad(_text(cents % 100), 2, "0"))
            case "status":
                return pa.array(["new", "paid", "shipped", "returned"]).take((random(4) + changed) % 4)
            case "ordered_at":
                moments = _text((1_780_000_000 + random(10_000_000)).astype("M8[s]"))
                return _join(self._date(moments), pc.utf8_slice_codeunits(moments, 10), "+00:00")
            case "ships_on":
                return self._date(_text((20_600 + random(200)).astype("M8[D]")))
            case "gift":
                return pa.array(["true", "false", "false"]).take(random(3))
            case _:
                notes = [f'"{note}"' if "," in note and not self.european else note for note in _WORDS.split("|")]
                return pa.array([*notes, ""]).take(random(8))

    def _key(self, numbers, random):
        if self.key_kind == "uuid":
            raw = np.stack([random(2**62), random(2**62, "low")], axis=1).tobytes().hex().encode()
            digits = pa.array(np.frombuffer(raw, "S32")).cast(pa.string())
            parts = (pc.utf8_slice_codeunits(digits, a, b) for a, b in ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32)))
            return pc.binary_join_element_wise(*parts, "-")
        if self.key_kind == "text":
            return _join("ORD-", _text(random(1000)), "-", _text(numbers))
        return _text(numbers + np.uint64(1))

    def _date(self, iso):
        year, month, day = (pc.utf8_slice_codeunits(iso, a, b) for a, b in ((0, 4), (5, 7), (8, 10)))
        return _join(day, "/", month, "/", year) if self.european else _join(year, "-", month, "-", day)
