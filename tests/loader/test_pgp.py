"""Files that GnuPG has encrypted or signed."""

import gzip
import hashlib
import json
import logging
import os
import tempfile
import time

import psutil
import pytest

from airflow_csv_ingest import FeedError
from airflow_csv_ingest.reading import pgp
from devtools.pgp_keys import PASSPHRASE
from tests.site import ID_AND_V, csv_ingest, numbered

pytestmark = pytest.mark.system
CSV = "id,v\n1,pear\n"
NAME = "t-2026-10-01.csv.pgp"
BY_VENDOR = ("--sign", "--local-user", "vendor")


@pytest.fixture
def define(site, keyring, monkeypatch):
    monkeypatch.setenv("PHRASE", PASSPHRASE)

    def define(source=None, **keys):
        keys = {"key_file": keyring.export("curve"), "passphrase": "${PHRASE}"} | keys
        return site.define(source={"pgp": keys, **(source or {})})

    site.define(ID_AND_V)
    return define


@pytest.mark.parametrize("key", ["rsa", "curve"])
@pytest.mark.parametrize(("suffix", "options"), [(".pgp", []), (".GPG", ["-z", "0"]), (".asc", ["--armor"]), ("", [])])
def test_each_kind_of_key_and_file_loads(define, keyring, key, suffix, options):
    site = define(key_file=keyring.export(key, *options))
    result = site.load(keyring.encrypt(CSV, *options, to=key), name=f"t-2026-10-01.csv{suffix}")
    assert site.rows() == [("1", "pear")]
    assert (result.file, result.sha256) == ("t-2026-10-01.csv", hashlib.sha256(CSV.encode()).hexdigest())


def test_a_compressed_file_inside_loads(define, keyring):
    result = define().load(keyring.encrypt(gzip.compress(CSV.encode())), name="t-2026-10-01.csv.gz.gpg")
    assert (result.inserted, result.sha256) == (1, hashlib.sha256(CSV.encode()).hexdigest())


def test_a_file_under_a_passphrase_alone_loads(define, keyring):
    assert define(key_file=None).load(keyring.gpg("--symmetric", data=CSV.encode()), name=NAME).inserted == 1


def test_the_same_content_encrypted_again_is_already_loaded(define, keyring):
    site = define()
    assert [site.load(keyring.encrypt(CSV), name=NAME).status for _ in range(2)] == ["loaded", "already_loaded"]


@pytest.mark.parametrize(("name", "options"), [(NAME, []), ("t-2026-10-01.csv", []), ("t-2026-10-01.csv", ["-a"])])
def test_an_encrypted_file_without_keys_says_so(site, keyring, name, options):
    message = site.define(ID_AND_V).refusal(keyring.encrypt(CSV, *options), name=name)
    assert "source.pgp" in message and "encoding" not in message


def test_a_plain_file_named_asc_keeps_its_name(site):
    site.define(ID_AND_V, source={"file": "t-{date}.asc"})
    assert site.load(CSV, name="t-2026-10-01.asc").file == "t-2026-10-01.asc"


@pytest.mark.parametrize("passphrase", ["wrong", None])
def test_a_wrong_passphrase_is_the_feeds_fault(define, keyring, passphrase):
    assert "passphrase" in define(passphrase=passphrase).refusal(keyring.encrypt(CSV), name=NAME, kind=FeedError)


def test_a_public_key_as_ours_is_the_feeds_fault(define, keyring):
    site = define(key_file=keyring.export("vendor"))
    assert "no secret key" in site.refusal(keyring.encrypt(CSV), name=NAME, kind=FeedError)


def test_a_file_for_another_key_names_that_key(define, keyring):
    assert "encrypted for the key" in define().refusal(keyring.encrypt(CSV, to="stranger"), name=NAME)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1],
        lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:],
        lambda data: data + data,
    ],
)
@pytest.mark.parametrize("options", [["-z", "0"], ["--armor"]])
def test_a_damaged_file_loads_nothing(define, keyring, damage, options):
    encrypted = keyring.encrypt("id,v\n" + numbered(1, 200_000), *options)
    damaged = damage(
        encrypted.removesuffix(b"\n-----END PGP MESSAGE-----\n")[:-9] if "--armor" in options else encrypted
    )
    assert "Ask for it again" in define().refusal(damaged, name=NAME)


def test_two_armoured_messages_in_one_file_do_not_load_as_one_of_them(define, keyring):
    joined = keyring.encrypt(CSV, "--armor") + keyring.encrypt("id,v\n2,kiwi\n", "--armor")
    assert "one PGP message" in define().refusal(joined, name=NAME)


@pytest.mark.parametrize("layout", [b"%s2,kiwi\n", b"2,kiwi\n%s"])
def test_text_outside_the_armour_is_refused(define, keyring, layout):
    assert "more than its one" in define().refusal(layout % keyring.encrypt(CSV, "--armor"), name=NAME)


def test_a_message_inside_a_message_says_so(define, keyring):
    assert "second PGP" in define().refusal(keyring.encrypt(keyring.gpg(*BY_VENDOR, data=CSV.encode())), name=NAME)


def test_a_file_signed_by_the_sender_loads(define, keyring):
    assert define(signed_by=keyring.export("vendor")).load(keyring.encrypt(CSV, *BY_VENDOR), name=NAME).inserted == 1


def test_a_signature_does_not_matter_without_signed_by(define, keyring):
    assert define().load(keyring.encrypt(CSV, *BY_VENDOR), name=NAME).inserted == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "not signed"),
        (["--sign", "-u", "stranger"], "not in source.pgp"),
        (["--sign", "-u", "curve"], "another key"),
    ],
)
def test_signed_by_refuses_any_other_signature(define, keyring, options, cause):
    assert cause in define(signed_by=keyring.export("vendor")).refusal(keyring.encrypt(CSV, *options), name=NAME)


def test_signed_by_refuses_a_plain_file(define, keyring):
    assert "not signed" in define(signed_by=keyring.export("vendor")).refusal(CSV)


def test_signed_by_refuses_an_altered_file(define, keyring):
    altered = keyring.gpg("-z", "0", *BY_VENDOR, data=CSV.encode()).replace(b"pear", b"kiwi")
    assert "altered" in define(signed_by=keyring.export("vendor")).refusal(altered, name=NAME)


def test_decrypting_stops_at_the_limit(define, keyring):
    site = define(source={"max_size": "1MB"})
    assert "source.max_size" in site.refusal(keyring.encrypt("id,v\n" + "1,a\n" * 5_000_000), name=NAME)


def test_a_file_is_decrypted_once_and_under_no_name(define, keyring, monkeypatch, tmp_path):
    scratch = tempfile.mkdtemp()
    monkeypatch.setattr(tempfile, "tempdir", scratch)
    real = pgp.Decryption._decrypt
    names = []

    def decrypt(*arguments):
        plain = real(*arguments)
        names.append(os.fstat(plain.fileno()).st_nlink)
        return plain

    monkeypatch.setattr(pgp.Decryption, "_decrypt", decrypt)
    site = define()
    site.define(source=site.feed.source.model_dump(include={"pgp"}), format={"extra_columns": "add"})
    site.load(keyring.encrypt("id,v,new\n1,a,b\n1,a,b\n"), name=NAME)  # rehearsed, and staged for its duplicate
    assert names == [0]
    os.rmdir(scratch)
    time.sleep(0.2)
    assert not [it for it in psutil.process_iter(["cmdline"]) if scratch in " ".join(it.info["cmdline"] or [])]


def test_no_log_page_or_ledger_has_the_passphrase(define, keyring, caplog):
    caplog.set_level(logging.DEBUG)
    site = define(passphrase=PASSPHRASE)
    site.load(keyring.encrypt(CSV), name=NAME)
    shown = [caplog.text, site.feed.shown_yaml(), repr(site.feed), site.sql("table csv_ingest.loads")]
    assert "pass phrase" not in str(shown)


def test_init_drafts_the_keys(site, keyring):
    file = site.write(keyring.encrypt(CSV), name=NAME)
    assert "--key-file" in csv_ingest("init", file).stderr
    env = os.environ | {"PGP_PASSPHRASE": PASSPHRASE}
    site.feed_file.write_text(csv_ingest("init", file, "--key-file", keyring.export("curve"), env=env).stdout)
    result = csv_ingest("load", site.feed_file, file, "--dsn", site.dsn, "--json", env=env)
    assert json.loads(result.stdout)["inserted"] == 1


@pytest.mark.parametrize(
    "options",
    [
        ["--armor", "--recipient", "curve", "--encrypt"],
        ["--armor", "--sign"],
        *(["--compress-algo", algorithm, "--sign"] for algorithm in ("zip", "zlib", "bzip2")),
    ],
    ids=" ".join,
)
def test_a_second_message_is_never_dropped(define, keyring, options):
    site = define()
    first, second = (keyring.gpg(*options, data=text) for text in (b"id,v\n1,a\n", b"id,v\n2,b\n"))
    joined = (first.rstrip() if "--armor" in options else first) + second
    assert "PGP message" in site.refusal(joined, name="t-2026-10-01.csv.pgp")
    assert site.load(first, name="t-2026-10-01.csv.pgp").inserted == 1
