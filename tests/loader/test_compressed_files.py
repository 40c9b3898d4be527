"""A compressed file loads whole, or is refused with the true cause."""

import bz2
import gzip
import io
import lzma
import struct
import zipfile

import pyarrow as pa
import pytest

from airflow_csv_ingest import ValidationError
from airflow_csv_ingest.reading import compression, content
from airflow_csv_ingest.reading.compression import decompressed
from tests.site import ID_AND_V, numbered

FIRST = b"id,v\n1,a\n"
SECOND = b"2,b\n"
COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def zipped(data, comment=b""):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", data)
        archive.comment = comment
    return file.getvalue()


def contents(data, suffix):
    return b"".join(decompressed(io.BytesIO(data), f"t.csv.{suffix}"))


@pytest.mark.parametrize(
    ("suffix", "padding"), [("zst", 0), *((suffix, size) for suffix in ("gz", "bz2", "xz") for size in (0, 4, 200_000))]
)
def test_all_streams_load_whatever_their_padding(site, suffix, padding):
    data = b"".join(COMPRESS[suffix](part) + bytes(padding) for part in (FIRST, b"", SECOND))
    site.define(ID_AND_V).load(data, name=f"t-2026-10-01.csv.{suffix}")
    assert site.rows() == [("1", "a"), ("2", "b")]


@pytest.mark.parametrize("suffix", COMPRESS)
def test_streams_longer_than_a_block(monkeypatch, suffix):
    monkeypatch.setattr(compression, "BLOCK_BYTES", 1000)
    parts = [numbered(1, 100_000).encode(), b"x" * 3000, numbered(1, 9).encode()]
    assert contents(b"".join(map(COMPRESS[suffix], parts)), suffix) == b"".join(parts)


@pytest.mark.parametrize("suffix", COMPRESS)
def test_a_second_stream_that_is_cut_or_damaged_is_refused(site, suffix):
    first, second = COMPRESS[suffix](FIRST), COMPRESS[suffix](SECOND)
    cut = [second[:size] for size in range(1, len(second))]
    for rest in [*cut, b"X" + second[1:], b"\0" + second[1:], SECOND, bytes(8) + b"X"]:
        with pytest.raises(ValidationError, match="cut short, damaged"):
            contents(first + rest, suffix)
    assert "damaged" in site.define(ID_AND_V).refusal(first + b"X" + second[1:], name=f"t-2026-10-01.csv.{suffix}")


def test_xz_padding_comes_in_fours():
    with pytest.raises(ValidationError, match="multiple of 4"):
        contents(lzma.compress(FIRST) + bytes(3) + lzma.compress(SECOND), "xz")


@pytest.mark.parametrize("rest", [zipped(SECOND), zipped(SECOND)[:-30], SECOND], ids=["zip", "cut zip", "rows"])
def test_a_zip_with_more_joined_to_it_is_refused(site, rest):
    assert "other data" in site.define(ID_AND_V).refusal(zipped(FIRST) + rest, name="t-2026-10-01.csv.zip")


def test_a_zip_may_have_a_comment_and_padding():
    assert contents(zipped(FIRST, comment=b"from the vendor") + bytes(500), "zip") == FIRST


@pytest.mark.parametrize(
    ("flags", "method", "cause"), [(0, 9, "Deflate64"), (0, 77, "method 77"), (1, 99, "encrypted")]
)
def test_a_zip_that_cannot_be_read_names_the_cause(site, flags, method, cause):
    data = bytearray(zipped(FIRST))
    struct.pack_into("<HH", data, 6, flags, method)
    struct.pack_into("<HH", data, data.index(b"PK\x01\x02") + 8, flags, method)
    message = site.define(ID_AND_V).refusal(bytes(data), name="t-2026-10-01.csv.zip")
    assert cause in message and "damaged" not in message


@pytest.fixture
def highly_compressed(monkeypatch):
    monkeypatch.setattr(content, "RATIO_COUNTS_FROM", 1000)
    return gzip.compress(FIRST + b"\n" * 1_000_000)


def test_max_size_does_not_lift_the_limit_on_compression(site, highly_compressed):
    site.define(ID_AND_V, source={"max_size": "1GB"})
    assert "max_compression_ratio" in site.refusal(highly_compressed, name="t-2026-10-01.csv.gz")


@pytest.mark.parametrize("ratio", [None, 2000])
def test_max_compression_ratio_lifts_the_limit(site, highly_compressed, ratio):
    site.define(ID_AND_V, source={"max_compression_ratio": ratio})
    assert site.load(highly_compressed, name="t-2026-10-01.csv.gz").inserted == 1
