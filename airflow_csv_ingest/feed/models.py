"""The keys of a feed file. Each docstring is that key's entry in the reference and the JSON Schema."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

import pydantic
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PrivateAttr,
    field_validator,
    model_validator,
)

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed.date_formats import format_pattern
from airflow_csv_ingest.feed.document import Document, KeyPath, as_yaml, merged
from airflow_csv_ingest.feed.mode_keys import KEYS_OF_SOME_MODES, MODE_KEYS
from airflow_csv_ingest.feed.pattern import FIELD
from airflow_csv_ingest.feed.pgp import PgpKeys
from airflow_csv_ingest.feed.secrets import redacted
from airflow_csv_ingest.feed.source import Source
from airflow_csv_ingest.feed.units import (
    Allowance,
    Character,
    CountOrAuto,
    Delimiter,
    Duration,
    Encoding,
    Identifier,
    Language,
    Share,
    ShareOrAuto,
    Texts,
    Window,
    Zone,
    cron,
    identifier,
)
from airflow_csv_ingest.feed.validation import KeyProblem, Section, explain, located

DEFAULTS_FILE = "_defaults.yaml"
MAX_COLUMNS = 1600
_SOURCE_KEYS_OF_A_VERDICT = {
    "file",
    "member",
    "several",
    "period",
    "day_offset",
    "ready",
    "manifest",
    "max_size",
    "max_compression_ratio",
}
_VARIABLE = re.compile(r"\$\{(\w+)\}")

NegativeStyle = Literal["parentheses", "trailing"]
NEGATIVE_STYLES: tuple[str, ...] = get_args(NegativeStyle)
Name = Annotated[str, Field(pattern=r"^[\w][\w.-]*$", max_length=200)]
_NAME_PART = r'"(?:[^"]|"")+"|[^."]+'
_TYPE_WORD = r'(?:[A-Za-z_]\w*|"[^"]+")'
_TYPE_TAIL = r"precision|varying|with|without|time|zone|year|month|day|hour|minute|second|to"
_TYPE = rf"(?i){_TYPE_WORD}(\.{_TYPE_WORD})?( +({_TYPE_TAIL})| *\([\w ,-]+\))*( *\[\d*\])*"


def _false_or_text(value: Any) -> Any:
    return False if str(value).lower() in ("false", "no", "off") else value


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None


class Format(Section):
    """How the text of a file reads."""

    encoding: Encoding = "utf-8"
    """Declared, never detected. A byte order mark is dropped."""
    delimiter: Delimiter | None = None
    """By default, the one of `,` `;` tab `|` that yields the expected header. It may have several characters."""
    quote: Character | None = '"'
    """`null` for a file without quoting."""
    escape: Character | None = None
    """Makes a following quote, delimiter, line end or escape plain text. A doubled quote always works."""
    header: bool = True
    """With `false`, fields come in the order of `columns`."""
    title: bool = False
    """`true` says that all above the header is a title, even a line that could be a row."""
    footer: Annotated[str | Literal[False] | None, BeforeValidator(_false_or_text)] = None
    """A regular expression for closing lines, which must be there. Its groups `rows` and `sum_<column>` are
    checked. `false` says that all rows which look like totals are data."""
    skip: str | None = None
    """A regular expression for records after the header that are not rows, such as comments and subtotals."""
    ragged: bool = False
    """Rows may leave out, or add, empty last fields."""
    trim: bool = True
    """Drop spaces, tabs and no-break spaces around each value."""
    null_values: Texts = ("",)
    """Values that stand for NULL."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Without it, a number loads where it has one reading, or the file proves which is meant."""
    thousands: Literal[".", ",", " ", "'", "’", "\u00a0", "\u202f", ""] | None = None
    """The only grouping mark allowed; `""` allows none."""
    negative: NegativeStyle | None = None
    """Also read `(5)` or `5-` as negative."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How `02/10/2026` reads. Without it, a column loads where it proves its order."""
    language: Language | None = None
    """The language of month names, such as `de` or `pt_BR`. English names load too."""
    timezone: Zone | None = None
    """The zone of times that go into `timestamptz` without an offset, or with an abbreviation such as `PDT`."""
    dst: Literal["refuse", "earlier", "later"] = "refuse"
    """Which instant a local time means when daylight saving skips or repeats it."""
    strip_nul: bool = False
    """Drop NUL characters, which PostgreSQL cannot store."""
    extra_columns: Literal["ignore", "refuse", "add"] = "ignore"
    """What becomes of a column that the feed does not know. `add` adds it to the table as `text`."""

    @field_validator("footer")
    @classmethod
    def _valid_footer(cls, footer: Any) -> Any:
        groups = _compiled(footer or "").groupindex
        if isinstance(footer, str) and (footer.lower() == "true" or re.search(footer, "")):
            raise ValueError("give a pattern that matches only the closing lines, such as ^Total, or false")
        unknown = [group for group in groups if group != "rows" and not group.startswith("sum_")]
        if unknown:
            raise ValueError(f"the group {unknown[0]!r} would check nothing; name it rows or sum_<column>")
        return footer

    @field_validator("skip")
    @classmethod
    def _valid_skip(cls, skip: str | None) -> str | None:
        if skip is not None and (_compiled(skip).search("") or re.fullmatch(r"(?i)\d+|true|false", skip)):
            raise ValueError("give a pattern that matches only the lines to pass over, such as ^Subtotal")
        return skip

    @model_validator(mode="after")
    def _distinct_marks(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise KeyProblem(("thousands",), "cannot be the same as decimal")
        if self.delimiter and not {self.quote, self.escape}.isdisjoint(self.delimiter):
            raise KeyProblem(("delimiter",), "cannot hold the quote or the escape")
        return self


class Target(Section):
    """The table, and how a file changes it."""

    conn_id: str = "postgres_default"
    """The Airflow Connection of the database."""
    table: str
    """`name` or `schema.name`. Put double quotes around a part that holds a dot."""
    mode: Literal["upsert", "append", "replace_day", "snapshot", "history"] = "upsert"
    """How a file's rows meet the table's."""
    key: Texts = ()
    """The columns that identify a row. By default, the primary key."""
    duplicates: Literal["refuse", "first", "last", "reject"] = "refuse"
    """What becomes of differing rows with one key. Wholly equal rows count as one."""
    scope: Texts = ()
    """`value` columns that bound what a file may delete. Order, guards and `several` count per scope."""
    where: str | None = Field(default=None, min_length=1)
    """A PostgreSQL condition on the file's columns. Rows for which it is not true count as `filtered`."""
    day_column: Identifier | None = None
    """A column to fill with the day. `replace_day` needs it."""
    window: Window | None = None
    """`replace_day`: a file replaces several days, and has `day_column` itself. With `rows`, the days from the
    earliest in the file to the latest. With a length such as `30d`, that many days, ending on the file's day."""
    version: Identifier | None = None
    """`upsert`: a column by which the higher of two rows with one key wins, whichever file it is in."""
    delete_when: str | None = Field(default=None, min_length=1)
    """`upsert`: a PostgreSQL condition. A row for which it is true deletes its key, and needs no other value."""
    deleted_column: Identifier | None = None
    """`snapshot` or `delete_when`: a column to set to the day, in place of deleting a row. It becomes null when
    the row comes back."""
    valid_from: Identifier = "valid_from"
    """`history`: the column with the first day of a version."""
    valid_to: Identifier = "valid_to"
    """`history`: the column with the day after a version's last. It is null while the version is current."""
    load_id_column: Identifier | None = None
    """A column to fill with the load's id. An `append` table that the loader creates gets `_load_id`."""
    undo_for: Duration = timedelta(days=30)
    """How long the ledger keeps the rows that a load has changed, for `undo` and `why`. `0d` keeps none."""
    ledger_schema: Identifier = "csv_ingest"
    """The schema of the ledger."""
    lock_timeout: Duration = Field(default=timedelta(seconds=60), gt=timedelta(0), le=timedelta(days=7))
    """How long to wait for another load or writer before failing temporarily."""

    @field_validator("table")
    @classmethod
    def _valid_table(cls, table: str) -> str:
        _split_table(table)
        return table

    @model_validator(mode="after")
    def _keys_fit_the_mode(self) -> Self:
        mode = MODE_KEYS[self.mode]
        for key in mode.needs:
            if not getattr(self, key):
                raise KeyProblem(("mode",), f"{self.mode} needs target.{key}")
        for key in sorted(KEYS_OF_SOME_MODES & _changed_keys(self).keys() - set(mode.takes)):
            modes = " and ".join(name for name, keys in MODE_KEYS.items() if key in keys.takes)
            raise KeyProblem((key,), f"has no meaning in {self.mode}; it is for {modes}")
        if self.deleted_column and "delete_when" in mode.takes and not self.delete_when:
            raise KeyProblem(("deleted_column",), f"needs delete_when, since {self.mode} deletes nothing without it")
        if self.window == "rows" and self.where:
            raise KeyProblem(("window",), "needs a length with target.where, which may leave out a first or last day")
        named = {"version": self.version, "deleted_column": self.deleted_column}
        if "valid_from" in mode.takes:
            named |= {"valid_from": self.valid_from, "valid_to": self.valid_to}
        for key, name in named.items():
            if name and (name in self.key or list(named.values()).count(name) > 1):
                raise KeyProblem((key,), f"{name!r} needs a column of its own, outside the key")
        return self

    @property
    def schema_and_name(self) -> tuple[str | None, str]:
        return _split_table(self.table)


def _split_table(table: str) -> tuple[str | None, str]:
    found = re.fullmatch(rf"(?:({_NAME_PART})\.)?({_NAME_PART})", table)
    if not found:
        raise ValueError(f"{table!r} is not `name` or `schema.name`")
    schema, name = found.groups()
    return _unquoted(schema) if schema else None, _unquoted(name)


def _unquoted(name: str) -> str:
    if name.startswith('"'):
        name = name[1:-1].replace('""', '"')
    return identifier(name)


class Column(Section):
    """One column. A bare type, as in `id: bigint`, is short for `{type: bigint}`."""

    type: str | None = None
    """A PostgreSQL type, used to create the table when it is missing. An existing table's own type wins."""
    from_: Texts = Field(default=(), alias="from")
    """The header names that it may have, in place of its own."""
    position: int | None = Field(default=None, ge=1, le=MAX_COLUMNS)
    """Its place among the fields, from 1, where the header gives it no name, or one that is there twice."""
    percent: Literal["fraction", "points"] | None = None
    """How to store `9.81%`: as 0.0981, or as 9.81."""
    round: bool = False
    """Round a number or time that has more digits than the type keeps."""
    format: Texts = ()
    """Date and time spellings, such as `%d.%m.%y`, in place of the usual ones. `%s` is seconds since 1970."""
    years_from: int | None = Field(default=None, ge=1000, le=9900)
    """The first of the hundred years in which a two-digit year lies. With 1930, `64` is 1964 and `29` is 2029."""
    optional: bool = False
    """The file may lack this column; existing rows then keep their value."""
    null_values: Texts | None = None
    """In place of `format.null_values`."""
    value: str | None = None
    """A constant, or fields of the file's name such as `{store}`, in place of a column of the file."""
    sql: str | None = Field(default=None, min_length=1)
    """A PostgreSQL expression over the columns that the file and its name supply, in place of a column of the file."""
    store: bool = True
    """With `false`, it is read for `sql` and `where`, but is no column of the table. Its values are never shown."""

    @field_validator("type")
    @classmethod
    def _only_a_type(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(_TYPE, text):  # it goes into CREATE TABLE as it stands
            raise ValueError(f'{text!r} is not a type such as text or "numeric(12,2)" (in quotes, for its comma)')
        return text

    @field_validator("format")
    @classmethod
    def _valid_formats(cls, formats: tuple[str, ...]) -> tuple[str, ...]:
        for format in formats:
            format_pattern(format)
        return formats

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        sources = {"from": self.from_, "position": self.position, "value": self.value is not None, "sql": self.sql}
        given = [key for key, is_given in sources.items() if is_given]
        if len(given) > 1:
            raise KeyProblem((given[1],), f"cannot stand beside {given[0]}, since each says where the value comes from")
        if self.sql and not self.store:
            raise KeyProblem(("store",), "cannot be false beside sql, since no expression can use another's result")
        if self.years_from and not any("%y" in format for format in self.format):
            raise KeyProblem(("years_from",), "needs a `format` with %y, such as %d.%m.%y")
        return self


def _type_or_keys(value: Any) -> Any:
    if isinstance(value, dict) and re.search(r"\(\d+$", str(value.get("type"))):
        raise KeyProblem(("type",), 'put quotes around a type with a comma, as in "numeric(12,2)"')
    return {"type": value} if isinstance(value, str) else value


class Checks(Section):
    """Guards refuse a file before commit. Alarms doubt one that did load."""

    min_rows: NonNegativeInt = 1
    """Guard: the fewest rows a file may have."""
    max_bad_rows: Share = Allowance(0)
    """Guard: a count or a share. Up to it, bad rows are set aside."""
    max_delete: Share = Allowance(10, percent=True)
    """Guard: a count, or a share of the rows in scope once more than 10 would go."""
    sql: Texts = ()
    """Guards: queries that must return no row, run after the write."""
    min_volume: ShareOrAuto | None = "auto"
    """Alarm: rows against the feed's usual, as a count or a share. `auto` is 50%, but off with several files a day.
    `null` turns it off."""


class Feed(Section):
    """Where files arrive, how they read, and which table they fill."""

    name: Name
    """The feed's name in the ledger and on the board."""
    dag_id: Name = Field(default_factory=lambda keys: f"load_{keys.get('name')}")
    """By default `load_<name>`."""
    schedule: str = "0 6 * * *"
    """A cron string; `on_arrival`; or `on_request`, for runs that `watch --airflow` or a person starts."""
    timezone: Zone = "UTC"
    """The zone of the schedule and the day, not of the values."""
    start_date: date | None = None
    """The first day that is expected."""
    catchup: bool = False
    """Run the days since `start_date` when the DAG is switched on."""
    after: Texts = ()
    """Feeds of the same folder and database. A file waits until their period has loaded, or expects no file."""
    retries: CountOrAuto = "auto"
    """Further tries after a temporary failure. `auto` takes `retries` of the DAG's `default_args`, or else 2."""
    airflow: dict[str, Any] = Field(default={})
    """Passed to the DAG, such as `tags` and `default_args`."""
    source: Source
    format: Format = Format()
    target: Target
    columns: dict[
        Identifier, Annotated[Column, BeforeValidator(_type_or_keys, json_schema_input_type=Column | str | None)]
    ] = Field(default={}, max_length=MAX_COLUMNS)
    """The columns to load. By default, the table's."""
    checks: Checks = Checks()

    _documents: tuple[Document, ...] = PrivateAttr(default=())
    _read_pgp_connection: Callable[[str], PgpKeys] | None = PrivateAttr(default=None)

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str]) -> Self:
        """Read a feed file, over the `_defaults.yaml` beside it. Raises `FeedError`."""
        own = Document.read(Path(path))
        defaults = own.path.with_name(DEFAULTS_FILE)
        return cls._from_documents(own, Document.read(defaults) if defaults.exists() else Document(defaults))

    @classmethod
    def from_text(cls, text: str, path: Path) -> Self:
        """Read a feed as if `text` stood at `path`, with no defaults."""
        return cls._from_documents(Document.read(path, text), Document(path))

    @classmethod
    def _from_documents(cls, own: Document, defaults: Document) -> Self:
        try:
            feed = cls.model_validate(merged(defaults.data, own.data))
        except pydantic.ValidationError as error:
            raise explain(error, [own, defaults]) from None
        feed._documents = own, defaults
        return feed

    def name_of_set(self, path: str) -> str | None:
        """Name the set of a part. A field that fills a column or names a sender tells two sets apart."""
        return self.source.pattern.name_of_set(path, self._fields_of_a_set)

    @cached_property
    def _fields_of_a_set(self) -> set[str]:
        return {field for value in self.values.values() for field, _ in FIELD.findall(value)} | {*self.source.senders}

    @field_validator("schedule")
    @classmethod
    def _valid_schedule(cls, schedule: str) -> str:
        return schedule if schedule in ("on_arrival", "on_request") else cron(schedule)

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        has_separate_parts = self.source.several == "parts" and not self.source.has_sets
        if has_separate_parts and not MODE_KEYS[self.target.mode].allows_separate_parts:
            raise KeyProblem(
                ("source", "several"),
                f"parts would delete each other's rows in {self.target.mode}. To load them as one, set source.ready "
                "to a marker or manifest with a fixed name, such as _SUCCESS",
            )
        if self.source.period == "hour" and not MODE_KEYS[self.target.mode].allows_hours:
            raise KeyProblem(("source", "period"), f"cannot be hour, since {self.target.mode} replaces whole days")
        if self.after and self.schedule == "on_request":
            raise KeyProblem(("after",), "cannot work with on_request, since the agent does not see the ledger")
        if self.catchup and not self.start_date:
            raise KeyProblem(("catchup",), "needs start_date")
        for name in self.target.scope:
            if name not in self.values:
                raise KeyProblem(("target", "scope"), f"{name!r} is not one of the columns with a `value`")
        only_adds = MODE_KEYS[self.target.mode].allows_separate_parts and self.source.several != "versions"
        scoped = {field for name in self.target.scope for field, _ in FIELD.findall(self.values[name])}
        unscoped = [field for field in self.source.senders if field not in scoped]
        if unscoped and not only_adds:
            field = unscoped[0]
            raise KeyProblem(
                ("source", "senders", field),
                f"senders would replace each other's rows. Fill a column with {{{field}}}, and list it in target.scope",
            )
        stored_elsewhere = {
            "key": self.target.key,
            "scope": self.target.scope,
            "day_column": [self.target.day_column],
            "load_id_column": [self.target.load_id_column],
            "version": [self.target.version],
            "deleted_column": [self.target.deleted_column],
        }
        for key, names in stored_elsewhere.items():
            for name in self.unstored.keys() & names:
                raise KeyProblem(("target", key), f"{name!r} has `store: false`, so it is not in the table")
        for name, value in self.values.items():
            for field, _ in FIELD.findall(value):
                if field not in ("date", *self.source.pattern.fields):
                    raise KeyProblem(("columns", name, "value"), f"source.file has no field {{{field}}}")
        return self

    @property
    def path(self) -> Path | None:
        return self._documents[0].absolute_path if self._documents else None

    def problem(self, at: KeyPath, cause: str) -> FeedError:
        """Return an error that points to the line of this key."""
        return located(at, cause, self._documents or [Document(Path(self.name))])

    def shown_yaml(self) -> str:
        """Return the feed with its defaults, less what may be secret: the `airflow` keys, passwords and passphrases."""
        if self._documents:
            keys = merged(self._documents[1].data, self._documents[0].data)
        else:
            keys = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        source = keys["source"] | {"root": redacted(self.source.root)}
        if self._has_a_literal_passphrase:
            source["pgp"] = source["pgp"] | {"passphrase": "***"}
        keys = keys | {"source": source}
        return as_yaml({key: value for key, value in keys.items() if key != "airflow"})

    @property
    def has_secrets(self) -> bool:
        """Whether `shown_yaml` lacks something that reading the feed's files needs."""
        return redacted(self.source.root) != self.source.root or self._has_a_literal_passphrase

    @property
    def _has_a_literal_passphrase(self) -> bool:
        passphrase = self.source.pgp and self.source.pgp.passphrase
        return bool(passphrase and not _VARIABLE.fullmatch(passphrase))

    def with_pgp_connections(self, read: Callable[[str], PgpKeys]) -> Self:
        """Return the feed with a way to read `source.pgp.conn_id`, which only Airflow has."""
        feed = self.model_copy()
        feed._read_pgp_connection = read
        return feed

    def pgp_keys(self) -> PgpKeys:
        """Read the keys that `source.pgp` names. The feed's own entries win over those of its Connection."""
        pgp = self.source.pgp
        assert pgp
        keys = PgpKeys()
        if pgp.conn_id:
            if self._read_pgp_connection is None:
                raise self.problem(("source", "pgp", "conn_id"), "only a DAG or csv-ingest can read it; use key_file")
            keys = self._read_pgp_connection(pgp.conn_id)
        passphrase = self._expanded(pgp.passphrase or "", ("source", "pgp", "passphrase"))
        return PgpKeys(
            secret_key=self._key_file(pgp.key_file, "key_file") if pgp.key_file else keys.secret_key,
            passphrase=passphrase or keys.passphrase,
            signers=self._key_file(pgp.signed_by, "signed_by") if pgp.signed_by else keys.signers,
        )

    @property
    def values(self) -> dict[str, str]:
        """The `value` of each column that has one."""
        return {name: column.value for name, column in self.columns.items() if column.value is not None}

    @property
    def lists_file_columns(self) -> bool:
        """Whether `columns` says what the file has. If not, the table's columns do."""
        return any(column.value is None and not column.sql for column in self.columns.values())

    @property
    def unstored(self) -> dict[str, Column]:
        """The columns that are only read, for expressions."""
        return {name: column for name, column in self.columns.items() if not column.store}

    @property
    def root(self) -> str:
        """`source.root` as a URL or an absolute path. It may hold a secret, so it is for opening, not showing."""
        return self._absolute(self._expanded(self.source.root, ("source", "root")))

    @cached_property
    def config_hash(self) -> str:
        """A digest of the keys that can change a file's verdict. When it changes, refused files get another try.

        Keys at their default are left out, so a release that adds a key does not change it.
        """
        keys = {
            "feed": _changed_keys(self, include={"timezone"}),
            "source": _changed_keys(self.source, include=_SOURCE_KEYS_OF_A_VERDICT),
            "pgp": self.source.pgp and ["given", _changed_keys(self.source.pgp, exclude={"passphrase"})],
            "format": _changed_keys(self.format),
            "target": _changed_keys(self.target, exclude={"lock_timeout", "undo_for"}),
            "columns": [[name, _changed_keys(column)] for name, column in self.columns.items()],
            "checks": _changed_keys(self.checks, exclude={"min_volume"}),
        }
        return _digest(json.dumps({name: value for name, value in keys.items() if value}, sort_keys=True))

    @property
    def place(self) -> tuple[str, str | None]:
        """The same for two feeds with one root. It may hold a secret."""
        root = self.source.root if self.source.root.startswith("${") else self._absolute(self.source.root)
        return root, self.source.conn_id

    @cached_property
    def source_hash(self) -> str:
        """The same for two feeds that take the same files, which is how the ledger knows a renamed one."""
        parts = (*self.place, self.source.pattern.text, sorted(self.values.items()))
        return _digest((*parts, self.source.member) if self.source.member else parts)

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.timezone)).date()

    def _expanded(self, text: str, at: KeyPath) -> str:
        """Put in the value of each `${VAR}`."""

        def variable(found: re.Match[str]) -> str:
            if not os.environ.get(found[1]):
                raise self.problem(at, f"{found[0]} is not set")
            return os.environ[found[1]]

        return _VARIABLE.sub(variable, text)

    def _key_file(self, path: str, key: str) -> bytes:
        at = ("source", "pgp", key)
        try:
            return Path(self._absolute(self._expanded(path, at))).read_bytes()
        except OSError as error:
            raise self.problem(at, f"{path} cannot be read: {error.strerror}") from None

    def _absolute(self, root: str) -> str:
        """Resolve a local root against the feed file's folder. A URL stays as it is."""
        folder = self.path.parent if self.path else Path()
        return root if "://" in root else os.path.abspath(folder / os.path.expanduser(root))


def _changed_keys(section: Section, include: set[str] | None = None, exclude: set[str] | None = None) -> dict[str, Any]:
    """Return the keys that differ from their defaults, as plain data."""
    return section.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=include, exclude=exclude)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def as_feed(feed: Feed | str | os.PathLike[str]) -> Feed:
    return feed if isinstance(feed, Feed) else Feed.from_yaml(feed)
