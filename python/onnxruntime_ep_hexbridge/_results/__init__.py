"""What the tools return: each result's data, its JSON, and its description for a person."""
