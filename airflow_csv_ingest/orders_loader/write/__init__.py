"""Putting a file's rows into the table.

`staged_path` defines what happens. `shortcuts` get the same result sooner, where they apply.
"""
