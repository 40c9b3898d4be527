"""`make bench`: the loader beside what a user could pick instead, on generated data."""
