"""The SQL that applies a change set. A mode that applies changes in another way overrides these methods."""

from collections.abc import Mapping
from dataclasses import dataclass

from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn, staged_values
from airflow_csv_ingest.orders_loader.write.diff import SAME_ADDRESS, ChangeSet
from airflow_csv_ingest.postgres import Connection, quoted


@dataclass(frozen=True)
class Statements:
    """In each method, `only` is a condition on the change `s` that picks some of the changes."""

    plan: Plan

    def prepare(self, conn: Connection, changes: ChangeSet) -> ChangeSet:
        """Do what must come before the changes, once. Returns those that are left to make."""
        return changes

    def delete(self, changes: ChangeSet) -> str:
        return f"delete from {self.plan.table.sql} t using {changes.deletes} s where {SAME_ADDRESS}"

    def delete_unreferenced(self, changes: ChangeSet) -> str:
        """Delete all but the rows that others of the same table still point at."""
        table = self.plan.table
        unreferenced = [
            f"not exists (select from {table.sql} child where {points_at(reference, 't')})"
            for reference in table.self_references
        ]
        return " and ".join([self.delete(changes), *unreferenced])

    def update(self, changes: ChangeSet, only: str = "true", by_address: bool = False) -> str:
        """Find the old rows by their key, which another writer's update leaves valid, or else `by_address`."""
        plan = self.plan
        may_differ = [column for column in plan.stored if plan.may_differ(column)]
        columns = may_differ or plan.key  # there are none if only a column that is not stored differs
        settings = ", ".join(f"{column.sql} = {column.staged()}" for column in columns)
        match = SAME_ADDRESS if by_address else f"{plan.same_key_sql} and {changes.key_range}"
        return f"update {plan.table.sql} t set {settings} from {changes.updates} s where {only} and {match}"

    def insert(self, changes: ChangeSet, only: str = "true") -> str:
        plan = self.plan
        order = ", ".join(map(_sort_expression, plan.key)) if plan.inserts_in_key_order else "s.line"
        return f"""insert into {plan.table.sql} ({", ".join(column.sql for column in plan.stored)})
                   select {staged_values(plan.stored)} from {changes.inserts} s
                   where {only}
                   order by {order}"""

    def update_and_insert(self, changes: ChangeSet, only: str = "true", by_address: bool = False) -> str:
        """Do both in one statement, so that the rows may point at each other. It selects the count of rows written."""
        update = f"{self.update(changes, only, by_address)} returning 1" if changes.to_update else "select limit 0"
        after_the_update = f"{only} and (select count(*) from updated) >= 0"
        return f"""with updated as ({update}),
                        inserted as ({self.insert(changes, after_the_update)} returning 1)
                   select (select count(*) from updated) + (select count(*) from inserted)"""


@dataclass(frozen=True)
class MarkingStatements(Statements):
    """For `target.deleted_column`: a delete sets that column to `day`, which is its text."""

    day: str

    def delete(self, changes: ChangeSet) -> str:
        column = self.plan.deleted_column
        assert column
        marking = f"set {column.sql} = {column.constant(self.day)}"
        return f"update {self.plan.table.sql} t {marking} from {changes.deletes} s where {SAME_ADDRESS}"

    def delete_unreferenced(self, changes: ChangeSet) -> str:
        return self.delete(changes)


def points_at(reference: Mapping[str, str], parent: str) -> str:
    """Return SQL that is true where the row `child` points at the row `parent` through a foreign key."""
    return " and ".join(f"child.{quoted(ours)} = {parent}.{quoted(theirs)}" for ours, theirs in reference.items())


def _sort_expression(column: PlanColumn) -> str:
    """By its bytes, a text sorts several times as fast as by a language's rules, and nearly alike."""
    return f's.{column.stage_name}::text collate "C"' if column.type.kind == "text" else column.staged()
