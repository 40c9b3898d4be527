"""An order in which changes can be written one by one, where some hand a unique value on or name each other.

Rows that wait for each other in a circle, as in a swap, must be written together. They share a step.
"""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import psycopg

from airflow_csv_ingest.orders_loader.database import quoted, run
from airflow_csv_ingest.orders_loader.job import Job, staged
from airflow_csv_ingest.orders_loader.line_sets import stream_integers
from airflow_csv_ingest.orders_loader.merge import same_key
from airflow_csv_ingest.reading.arrays import Ints

# The unique and exclusion indexes of the table and its partitions, with the operator by which two values clash.
_INDEXES = """
    select distinct
        array (select pg_get_indexdef(indexrelid, place, false) from generate_series(1, indnkeyatts) place) as terms,
        array (
            select coalesce(
                (select format('operator(%s.%s)', oprnamespace::regnamespace, oprname)
                 from pg_constraint join pg_operator o on o.oid = conexclop[place]
                 where conindid = indexrelid and contype = 'x'),
                '=')
            from generate_series(1, indnkeyatts) place) as operators,
        coalesce(pg_get_expr(indpred, indrelid), 'true') as predicate
    from pg_index
    where (indisunique or indisexclusion)
      and indrelid in (select $1::regclass union select relid from pg_partition_tree($1))"""

# `old` and `new` are the changed rows under the table's own column names, before and after the change.
# The rest gives pairs of lines, of which the first waits for the second.
_DEPENDENCIES = """
    with old as (
        select s.line as csv_ingest_line, t.*
        from {changes} s join {table} t on {same_key}
        where s.line > 0 and s.old_row is not null
    ), new as (
        select s.line as csv_ingest_line, {new_values}
        from {changes} s left join old t on t.csv_ingest_line = s.line
        where s.line > 0
    )
    select string_agg(int8send(line) || int8send(waits_for), '')
    from ({pairs}) pairs (line, waits_for)
    group by line >> 16"""

_TAKES_A_VALUE_OF = """
    select taker.line, giver.line
    from (select csv_ingest_line as line, {terms} from new where {predicate}) taker
    join (select csv_ingest_line as line, {terms} from old where {predicate}) giver on {clash}
    where taker.line <> giver.line"""

_NAMES = """
    select child.csv_ingest_line, parent.csv_ingest_line
    from new child join new parent on {child_names_parent}
    where child.csv_ingest_line <> parent.csv_ingest_line
      and not exists (select from {table} parent where {child_names_parent})"""


def find_steps(job: Job, changes: str) -> tuple[Ints, Ints]:
    """Return the lines that wait for another or are waited for, and a step for each.

    The steps are taken from these same lines, so all other rows can keep their line as their step.
    """
    found = [np.empty(0, np.int64)]
    for pairs in _dependency_queries(job):
        # An index's expression may fail on a bad row. Trying the rows again and again then has to do.
        with suppress(psycopg.DataError, psycopg.ProgrammingError), job.conn.transaction():
            found += stream_integers(job.conn, _dependencies(job, changes, pairs))
    ends = np.concatenate(found)
    lines = np.unique(ends)
    nodes = np.searchsorted(lines, ends)
    return lines, lines[number_components(len(lines), nodes[::2], nodes[1::2])]


def _dependency_queries(job: Job) -> Iterator[str]:
    if job.matches_by_key:  # otherwise no row is updated, so none gives up a value
        key = {quoted(name) for name in job.key}
        for index in run(job.conn, _INDEXES, job.table.sql).fetchall():
            if not key <= {term if term.startswith('"') else quoted(term) for term in index.terms}:
                yield _takes_a_value_of(index)
    for reference in job.table.self_references:
        names = " and ".join(f"child.{quoted(ours)} = parent.{quoted(theirs)}" for ours, theirs in reference.items())
        yield _NAMES.format(table=job.table.sql, child_names_parent=names)


def _takes_a_value_of(index: Any) -> str:
    terms = (f"{term} as term{place}" for place, term in enumerate(index.terms))
    clashes = (f"taker.term{place} {operator} giver.term{place}" for place, operator in enumerate(index.operators))
    return _TAKES_A_VALUE_OF.format(terms=", ".join(terms), predicate=index.predicate, clash=" and ".join(clashes))


def _dependencies(job: Job, changes: str, pairs: str) -> str:
    values = {name: f"t.{quoted(name)}" for name in job.table.columns}
    values |= {column.name: staged(column) for column in job.columns}
    return _DEPENDENCIES.format(
        pairs=pairs,
        changes=changes,
        table=job.table.sql,
        same_key=same_key(job),
        new_values=", ".join(f"{value} as {quoted(name)}" for name, value in values.items()),
    )


def number_components(count: int, sources: Ints, targets: Ints) -> Ints:
    """Number the strongly connected components of a graph, each after all that it points to.

    This is Tarjan's algorithm without recursion, on flat arrays, since a chain may have millions of rows.
    """
    order = np.argsort(sources)
    successors = targets[order].data
    first_edge = np.searchsorted(sources[order], np.arange(count + 1))
    next_edge = first_edge[:-1].copy().data
    end_edge = first_edge[1:].data
    place = array("q", [-1]) * count  # on the stack
    lowest = array("q", [-1]) * count  # the lowest place that a node is known to reach
    component = array("q", [-1]) * count
    stack = array("q")
    components = 0
    for root in range(count):
        path = array("q", [root] if place[root] < 0 else [])
        while path:
            node = path[-1]
            if place[node] < 0:
                place[node] = lowest[node] = len(stack)
                stack.append(node)
            if next_edge[node] < end_edge[node]:
                successor = successors[next_edge[node]]
                if place[successor] < 0:
                    path.append(successor)
                    continue
                if component[successor] < 0:
                    lowest[node] = min(lowest[node], lowest[successor])
                next_edge[node] += 1
                continue
            path.pop()
            if lowest[node] == place[node]:
                while len(stack) > place[node]:
                    component[stack.pop()] = components
                components += 1
    return np.array(component, np.int64)
