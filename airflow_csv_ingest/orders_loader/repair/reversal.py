"""The statements that take a load's changes back: delete what it inserted, and put back what it updated or deleted."""

from collections.abc import Callable
from dataclasses import dataclass

from airflow_csv_ingest.errors import ConflictError
from airflow_csv_ingest.ledger import Counts
from airflow_csv_ingest.ledger.journal import JournaledLoad
from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn
from airflow_csv_ingest.orders_loader.repair import own_rows
from airflow_csv_ingest.orders_loader.repair.entries import ENTRIES, Entries
from airflow_csv_ingest.orders_loader.repair.retrying import write_in_any_order
from airflow_csv_ingest.orders_loader.write.deletions import DeletionWatch
from airflow_csv_ingest.orders_loader.write.diff import SAME_ADDRESS
from airflow_csv_ingest.postgres import has_rows, literal, run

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

    def require_all_found(self) -> None:
        """Refuse if a trigger may have changed inserted rows that have no key, so that they cannot be found."""
        if not (self._finds_inserts_by_values and self._plan.table.has_triggers_or_rules):
            return
        if has_rows(self.entries.ledger.conn, f"({self._inserted_without_a_key}) s where old_row is null"):
            raise ConflictError(
                f"some rows of {self.load} have other values now, perhaps by a trigger, and no key to find them by. "
                "Load a corrected file in its place"
            )

    def require_exact_old_rows(self) -> None:
        """Refuse if the old rows cannot come back just as they were."""
        conn = self.entries.ledger.conn
        table = self._plan.table
        gone = [name for name in self.entries.header.all_columns if name not in table.columns]
        if gone and has_rows(conn, f"{self._of_kind('delete')} s"):
            raise ConflictError(
                f"the rows that {self.load} deleted had the column {gone[0]}, which {table} no longer has. "
                "If it was renamed, give it that name for the undo. If it was dropped, use force"
            )
        if has_rows(conn, f"{self._of_kind('update')} s group by line having count(*) > 1"):
            raise ConflictError(
                f"{self.load} updated several rows with one key, which cannot be told apart. "
                "To give them all the old values of one, use force"
            )

    def apply(self, force: bool) -> Counts:
        """Delete, update and insert, so that an old row may take a unique value back.

        Where rows point at each other the order is the reverse, so that none points at one that is gone.
        """
        watch = DeletionWatch(self.entries.ledger.conn, self._plan)
        if self._plan.table.self_references:
            inserted = self._insert_deleted()
            updated = self._update_back(watch)
            deleted = self._delete_inserted(watch)
        else:
            deleted = self._delete_inserted(watch)
            updated = self._update_back(watch)
            inserted = self._insert_deleted()
        own_rows.require_no_cascades(self.load, watch, force)
        return Counts(inserted=inserted, updated=updated, deleted=deleted)

    def _delete_inserted(self, watch: DeletionWatch) -> int:
        inserts, match = self._inserts_and_match
        return watch.delete(f"delete from {self._plan.table.sql} t using {inserts} s where {match}")

    def _update_back(self, watch: DeletionWatch) -> int:
        if not self._plan.matches_by_key:
            return 0
        conn = self.entries.ledger.conn
        [(first, last)] = run(conn, f"select coalesce(min(line), 0), coalesce(max(line), 0) from {ENTRIES}")

        def update(first: int, last: int) -> int:
            on_the_lines = f"s.line between {first} and {last}"
            return self._restore(lambda only: self._undo_updates(f"{only} and {on_the_lines}"), self._is_own)

        with watch.updating():
            updated = write_in_any_order(conn, update, first, last)
        if self._plan.key_is_unique_within_bounds:
            updated += self._restore(self._undo_deletes_of_present_keys)
        return updated

    def _insert_deleted(self) -> int:
        ledger = self.entries.ledger
        if not self._plan.table.self_references:
            return self._restore(self._undo_deletes)
        has_others_rows = has_rows(ledger.conn, f"{self._of_kind('delete')} s where not {self._was_own}")
        with own_rows.writing(ledger, self.load.id, as_own=not has_others_rows):  # all at once, parents and children
            return run(ledger.conn, self._undo_deletes("true")).rowcount

    def _restore(self, statement_for: Callable[[str], str], is_untouched: str = "true") -> int:
        """Put rows back. One that someone else has written, before the load or since, is to count as theirs still.

        Whose a row is goes by the savepoint that wrote it. So the statement runs twice, once for each kind of row.
        """
        ledger = self.entries.ledger
        is_ours = f"({self._was_own} and {is_untouched})"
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
    def _was_own(self) -> str:
        return own_rows.is_own_sql(self.entries.ledger, self.entries.old_xmin)

    @property
    def _plan(self) -> Plan:
        return self.entries.plan

    def _of_kind(self, kind: str) -> str:
        return f"(select * from {ENTRIES} where kind = {literal(kind)} and not waits)"
