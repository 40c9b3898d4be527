"""Mistakes in the name of a column's type."""

from airflow_csv_ingest.drafting.type_names import mistake_in


def test_a_dot_in_a_size_is_not_taken_for_a_schema():
    assert mistake_in("numeric(10.2)") == "the size of numeric must be whole numbers"
    assert mistake_in("public.numerc(10)") is None
