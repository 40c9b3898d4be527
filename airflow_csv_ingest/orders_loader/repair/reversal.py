"""The statements that take a load's changes back: delete what it inserted, and put back what it updated or deleted."""

from collections.abc import Callable
from dataclasses import dataclass

from airflow_csv_ingest.ledger import Counts
from airflow_csv_ingest.ledger.journal import JournaledLoad
from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn
from airflow_csv_ingest.orders_loader.repair import own_rows
from airflow_csv_ingest.orders_loader.repair.entries import ENTRIES, Entries
from airflow_csv_ingest.orders_loader.write.deletions import DeletionWatch
from airflow_csv_ingest.orders_loader.write.diff import SAME_ADDRESS
from airflow_csv_ingest.postgres import literal, run

# Equal rows without a key pair off one by one. An entry whose row is not found has no address.
_INSERTED_WITHOUT_A_KEY = """
    select t.old_row, t.old_table
    from (select *, row_number() over (partition by image) as copy
          from (select row({written})::text collate "C" as image from {inserts} s) s) s
    left join (
        select *, row_number() over (partition by image order by is_own desc) as copy
        from (select t.ctid as old_row, t.tableoid as old_table, {is_own} as is_own,
                     row({stored})::text collate "C" as image
              from {table} t where {within_bounds}) t
    ) t using (image, copy)"""


@dataclass(frozen=True)
class Reversal:
    load: JournaledLoad
    entries: Entries

    def require_no_edits(self) -> None:
        """Refuse if that would undo the work of someone else too."""
        plan = self._plan
        table = plan.table.sql
        key = f"row({', '.join(column.in_table_sql for column in plan.key)})::text" if plan.key else "null"
        inserts, match = self._inserts_and_match
        edited = [f"select {key} from {table} t join {inserts} s on {match} where not {self._is_own}"]
        if plan.matches_by_key:
            as_written = f"row({self._stored})::record *= row({self._written})::record"
            if plan.table.has_triggers_or_rules:  # they may have changed the values
                as_written += f" or {self._is_own}"
            is_intact = f"exists (select from {table} t where {plan.same_key_sql} and ({as_written}))"
            edited.append(f"select key from {self._of_kind('update')} s where not {is_intact}")
            if plan.key_is_unique_within_bounds:
                is_back = f"exists (select from {table} t where {plan.same_key_sql} and {plan.is_live_sql})"
                edited.append(f"select key from {self._of_kind('delete')} s where {is_back}")
        elif self._finds_inserts_by_values:
            edited.append(f"select null from ({self._inserted_without_a_key}) s where old_row is null")
        own_rows.require_no_edits(self.entries.ledger, self.load, " union all ".join(edited))

    def apply(self, force: bool) -> Counts:
        """Delete, update and insert, in this order, so that an old row may take a unique value back."""
        ledger = self.entries.ledger
        plan = self._plan
        watch = DeletionWatch(ledger.conn, plan)
        inserts, match = self._inserts_and_match
        deleted = watch.delete(f"delete from {plan.table.sql} t using {inserts} s where {match}")
        with watch.updating():
            updated = self._restore(self._undo_updates, self._is_own) if plan.matches_by_key else 0
        if plan.matches_by_key and plan.key_is_unique_within_bounds:
            updated += self._restore(self._undo_deletes_of_present_keys)
        inserted = self._restore(self._undo_deletes)

        if not force:
            own_rows.require_no_cascades(self.load, watch)
        return Counts(inserted=inserted, updated=updated, deleted=deleted)

    def _restore(self, statement_for: Callable[[str], str], is_untouched: str = "true") -> int:
        """Put rows back. One that someone else has written, before the load or since, is to count as theirs still.

        Whose a row is goes by the savepoint that wrote it. So the statement runs twice, once for each kind of row.
        """
        ledger = self.entries.ledger
        is_ours = f"({own_rows.is_own_sql(ledger, self.entries.old_xmin)} and {is_untouched})"
        with own_rows.writing(ledger, self.load.id, as_own=False):
            count = run(ledger.conn, statement_for(f"not {is_ours}")).rowcount
        with own_rows.writing(ledger, self.load.id, as_own=True):
            return count + run(ledger.conn, statement_for(is_ours)).rowcount

    def _undo_updates(self, only: str) -> str:
        plan = self._plan
        columns = [column for column in plan.stored if plan.may_differ(column)]
        settings = ", ".join(f"{column.sql} = {self.entries.before_update(column)}" for column in columns or plan.key)
        updates = self._of_kind("update")
        return f"update {plan.table.sql} t set {settings} from {updates} s where {plan.same_key_sql} and {only}"

    def _undo_deletes_of_present_keys(self, only: str) -> str:
        """The row was only marked as deleted, or someone else has since put in its key."""
        plan = self._plan
        columns = [plan.deleted_column] if plan.deleted_column else plan.stored
        settings = ", ".join(f"{column.sql} = {self.entries.before_delete(column)}" for column in columns)
        deletes = self._of_kind("delete")
        return f"update {plan.table.sql} t set {settings} from {deletes} s where {plan.same_key_sql} and {only}"

    def _undo_deletes(self, only: str) -> str:
        plan = self._plan
        names = self.entries.header.all_columns
        columns = [column for column in plan.table.columns.values() if column.name in names and not column.is_computed]
        if plan.matches_by_key and plan.key_is_unique_within_bounds:
            only += f" and not exists (select from {plan.table.sql} t where {plan.same_key_sql})"
        return f"""insert into {plan.table.sql} ({", ".join(column.sql for column in columns)}) overriding system value
                   select {", ".join(map(self.entries.before_delete, columns))}
                   from {self._of_kind("delete")} s where {only}"""

    @property
    def _inserts_and_match(self) -> tuple[str, str]:
        """A relation `s`, and the condition that joins it to the rows `t` which the load has inserted."""
        plan = self._plan
        if not plan.matches_rows:
            [column] = plan.with_source("load_id")
            return "(select)", f"t.{column.sql} = {column.constant(str(self.load.id))}"
        if self._finds_inserts_by_values:
            return f"({self._inserted_without_a_key})", SAME_ADDRESS
        if plan.key:
            return self._of_kind("insert"), plan.same_key_sql
        return "(select)", plan.within_bounds_sql

    @property
    def _finds_inserts_by_values(self) -> bool:
        return self._plan.deletes and not (self._plan.key or self.entries.header.filled_bounds)

    @property
    def _inserted_without_a_key(self) -> str:
        return _INSERTED_WITHOUT_A_KEY.format(
            inserts=self._of_kind("insert"),
            written=self._written,
            stored=self._stored,
            is_own=self._is_own,
            table=self._plan.table.sql,
            within_bounds=self._plan.within_bounds_sql,
        )

    @property
    def _written(self) -> str:
        return ", ".join(map(self.entries.as_written, self._compared))

    @property
    def _stored(self) -> str:
        return ", ".join(f"{column.in_table_sql}::{column.base_type}" for column in self._compared)

    @property
    def _compared(self) -> list[PlanColumn]:
        return [column for column in self._plan.stored if column.source != "load_id"]

    @property
    def _is_own(self) -> str:
        return own_rows.is_own_sql(self.entries.ledger)

    @property
    def _plan(self) -> Plan:
        return self.entries.plan

    def _of_kind(self, kind: str) -> str:
        return f"(select * from {ENTRIES} where kind = {literal(kind)} and not waits)"
