"""Writing rows that hand unique values on to each other, and so go in only in one order."""

from collections.abc import Callable

from psycopg.errors import ExclusionViolation, UniqueViolation

from airflow_csv_ingest.postgres import Connection


def write_in_any_order(conn: Connection, write: Callable[[int, int], int], first: int, last: int) -> int:
    """Call `write` for a range of lines, and return how many rows it wrote.

    A range that clashes is halved, and a line that clashes is tried again after the others.
    """
    written = 0
    ranges = [(first, last)]
    while ranges:
        written_before = written
        clashing = []
        while ranges:
            first, last = ranges.pop()
            try:
                with conn.transaction():
                    written += write(first, last)
            except (UniqueViolation, ExclusionViolation) as error:
                clash = error
                if first == last:
                    clashing.append((first, last))
                else:
                    middle = (first + last) // 2
                    ranges += [(first, middle), (middle + 1, last)]
        if clashing and written == written_before:
            raise clash
        ranges = clashing  # taken from its end, so each round goes the other way
    return written
