"""The rows of `compare.py`'s table."""
