"""The quantiser. docs/quantising.md tells what it does, and `search.py` holds its steps in order."""
