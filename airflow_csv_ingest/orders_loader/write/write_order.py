"""An order in which changes can be written one by one, where some hand a unique value on or point at each other.

Rows that wait for each other in a circle, as in a swap, must be written together. They share a step.
"""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.diff import CHANGES
from airflow_csv_ingest.orders_loader.write.line_sets import stream_integers
from airflow_csv_ingest.orders_loader.write.statements import points_at
from airflow_csv_ingest.postgres import Connection, fetch, quoted, run
from airflow_csv_ingest.postgres.errors import if_the_table_allows
from airflow_csv_ingest.postgres.transaction import temporary
from airflow_csv_ingest.reading.arrays import Ints

STEPS = temporary("steps")
"""For the line of each insert and update, its step."""
LINES_AT_A_TIME = 50_000

_CREATE_STEPS = f"""
    create temp table {STEPS} on commit drop as
        select distinct line, line as step from {CHANGES} where line is not null;
    create index on {STEPS} (step);
    create index on {CHANGES} (line);
    analyze {STEPS}, {CHANGES}"""

_SET_STEPS = f"""
    update {STEPS} s set step = new.step
    from unnest($1::bigint[], $2::bigint[]) new (line, step)
    where s.step = new.line and s.line = new.line"""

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
        where s.line is not null and s.old_row is not null
    ), new as (
        select s.line as csv_ingest_line, {new_values}
        from {changes} s left join old t on t.csv_ingest_line = s.line
        where s.line is not null
    )
    select string_agg(int8send(line) || int8send(waits_for), '')
    from ({pairs}) pairs (line, waits_for)
    group by line >> 16"""

_TAKES_A_VALUE_OF = """
    select taker.line, giver.line
    from (select csv_ingest_line as line, {terms} from new where {predicate}) taker
    join (select csv_ingest_line as line, {terms} from old where {predicate}) giver on {clash}
    where taker.line <> giver.line"""

_POINTS_AT_A_NEW_ROW = """
    select child.csv_ingest_line, parent.csv_ingest_line
    from new child join new parent on {child_points_at_parent}
    where child.csv_ingest_line <> parent.csv_ingest_line
      and not exists (select from {table} parent where {child_points_at_parent})"""


@dataclass(frozen=True)
class _Index:
    terms: list[str]
    operators: list[str]
    predicate: str


def number_steps(conn: Connection, plan: Plan) -> None:
    """Fill `STEPS` for the changes. A row's step is its line, unless it waits for another row or is waited for."""
    run(conn, _CREATE_STEPS)
    pairs = _find_dependencies(conn, plan)
    lines = np.unique(pairs)
    nodes = np.searchsorted(lines, pairs)
    steps = lines[number_components(len(lines), nodes[::2], nodes[1::2])]
    for start in range(0, len(lines), LINES_AT_A_TIME):
        batch = slice(start, start + LINES_AT_A_TIME)
        run(conn, _SET_STEPS, lines[batch].tolist(), steps[batch].tolist())


def _find_dependencies(conn: Connection, plan: Plan) -> Ints:
    """Return pairs of lines, end to end, of which the first waits for the second."""
    values = {name: f"t.{quoted(name)}" for name in plan.table.columns}
    values |= {column.name: column.staged() for column in plan.columns}
    new_values = ", ".join(f"{value} as {quoted(name)}" for name, value in values.items())
    found: list[Ints] = [np.empty(0, np.int64)]
    for pairs in _dependency_queries(conn, plan):
        query = _DEPENDENCIES.format(
            pairs=pairs, changes=CHANGES, table=plan.table.sql, same_key=plan.same_key_sql, new_values=new_values
        )
        with if_the_table_allows(conn):  # if not, trying the rows again and again has to do
            found += stream_integers(conn, query)
    return np.concatenate(found)


def _dependency_queries(conn: Connection, plan: Plan) -> Iterator[str]:
    if plan.matches_by_key:  # otherwise no row is updated, so none gives up a value
        key = {column.sql for column in plan.key}
        for index in fetch(conn, _Index, _INDEXES, plan.table.sql):
            terms = {term if term.startswith('"') else quoted(term) for term in index.terms}
            if not key <= terms:
                yield _takes_a_value_of(index)
    for reference in plan.table.self_references:
        yield _POINTS_AT_A_NEW_ROW.format(table=plan.table.sql, child_points_at_parent=points_at(reference, "parent"))


def _takes_a_value_of(index: _Index) -> str:
    terms = (f"{term} as term{place}" for place, term in enumerate(index.terms))
    clashes = (f"taker.term{place} {operator} giver.term{place}" for place, operator in enumerate(index.operators))
    return _TAKES_A_VALUE_OF.format(terms=", ".join(terms), predicate=index.predicate, clash=" and ".join(clashes))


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
