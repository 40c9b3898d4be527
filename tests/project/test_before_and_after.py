"""The manual's before-and-after tables, loaded as they stand on the page.

Each follows a `yaml` block with the feed's keys. Its three columns are CSV: the table, a file, and the table again.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = re.compile(
    r"^```yaml\n(?P<keys>[^`]*)```\n\n"
    r"\| Table before(?:, loaded from `(?P<earlier_file>\S+)`)? \| File `(?P<file>\S+)` \| Table after \|\n"
    r"\|---\|---\|---\|\n"
    r"(?P<rows>(?:\|.*\n)+)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Example:
    keys: dict
    earlier_file: str | None
    file: str
    before: list[str]
    lines: list[str]
    after: list[str]


def examples(page):
    found = []
    for match in EXAMPLE.finditer(page.read_text()):
        rows = [[cell.strip(" `") for cell in row.split("|")[1:-1]] for row in match["rows"].splitlines()]
        before, lines, after = ([cell for cell in column if cell] for column in zip(*rows, strict=True))
        found.append(Example(yaml.safe_load(match["keys"]), match["earlier_file"], match["file"], before, lines, after))
    return found


def as_csv(lines):
    return "\n".join(lines) + "\n"


TYPES = {"seq": "int", **dict.fromkeys(["day", "left_on", "valid_from", "valid_to"], "date")}
PAGES = sorted(DOCS.glob("*.md"))
EXAMPLES = [
    pytest.param(example, id=f"{page.stem}-{example.keys['target']['mode']}")
    for page in PAGES
    for example in examples(page)
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_file_leaves_the_table_as_the_page_shows(site, example):
    columns = [f"{name} {TYPES.get(name, 'text')}" for name in example.before[0].split(",")]
    if "deleted_column" in example.keys["target"]:
        columns.append("primary key (item)")
    site.define(", ".join(columns), source={"file": "fruit-{date}.csv"}, **example.keys)
    if example.earlier_file:
        site.load(as_csv(example.before), name=example.earlier_file)
    else:
        with site.conn.cursor().copy("copy t from stdin (format csv, header)") as copy:
            copy.write(as_csv(example.before))

    site.load(as_csv(example.lines), name=example.file)

    rows = site.rows(f"select {example.after[0]} from t")
    assert sorted(",".join(cell or "" for cell in row) for row in rows) == sorted(example.after[1:])


def test_every_mode_has_an_example():
    [row] = re.findall(r"^\| `mode` \|.*One of (.*)", (DOCS / "feed-reference.md").read_text(), re.MULTILINE)
    shown = {example.keys["target"]["mode"] for example in examples(DOCS / "modes.md")}
    assert shown == set(re.findall(r"`(\w+)`", row))


def test_a_late_file_has_an_example():
    assert [example for example in examples(DOCS / "order.md") if example.file < (example.earlier_file or "")]


def test_no_example_is_passed_over():
    assert len(EXAMPLES) == sum(page.read_text().count("| Table before") for page in PAGES)
