"""Input past a limit is refused by name, within 1 GB of address space."""

import gzip
import resource

import pytest

from tests.site import ID_AND_V, csv_ingest

pytestmark = pytest.mark.slow

MIB = 1 << 20


def capped(*arguments):
    return csv_ingest(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)))


@pytest.mark.parametrize(
    ("content", "suffix", "source", "limit"),
    [
        (lambda: b"id,v\n1," + b"x" * 17 * MIB + b"\n", "", {}, "16 MiB"),
        (lambda: b"id,v\n1," + b"," * 17 * MIB + b"\n", "", {}, "16 MiB"),
        (lambda: b'id,v\n1,"' + b"2,a\n" * 10 * MIB, "", {}, "16 MiB"),
        (lambda: b"x" * 100 * MIB, "", {}, "16 MiB"),
        (lambda: b"id,v" + b",x" * 1599 + b"\n1,a\n", "", {}, "1,600 columns"),
        (lambda: b"id,v\n" + b"1,a\n" * 1000, "", {"max_size": "1kB"}, "max_size"),
        (lambda: gzip.compress(b"id,v\n" + b"1,a\n" * 1000), ".gz", {"max_size": "1kB"}, "max_size"),
        (lambda: gzip.compress(b"id,v\n") + gzip.compress(b"1,a\n" * MIB) * 10_000, ".gz", {}, "compression bombs"),
        (lambda: gzip.compress(b"id,v\n") + gzip.compress(b"1,a\n" * MIB) * 99, ".gz", {"max_size": "50GB"}, "bombs"),
    ],
)
def test_a_file_past_a_limit(site, content, suffix, source, limit):
    file = site.define(ID_AND_V, source=source).write(content(), name=f"t-2026-10-01.csv{suffix}")
    done = capped("load", site.feed_file, file, "--dsn", site.dsn)
    assert done.returncode == 65 and limit in done.stderr


def test_a_record_just_within_the_limit_loads(site):
    file = site.define(ID_AND_V).write(b"id,v\n1," + b"x" * (16 * MIB - 2) + b"\n2,a\n")
    assert capped("load", site.feed_file, file, "--dsn", site.dsn).returncode == 0
    assert site.value("select max(length(v)) from t") == 16 * MIB - 2


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    "text",
    [ALIAS_BOMB, "a: &a [*a]", "a: &a {<<: *a}", "a: " + "[" * 900_000, "# " + "x" * MIB],
    ids=lambda text: text[:12],
)
def test_a_feed_file_past_a_limit(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    done = capped("validate", tmp_path)
    assert done.returncode == 78 and "limit" in done.stderr
