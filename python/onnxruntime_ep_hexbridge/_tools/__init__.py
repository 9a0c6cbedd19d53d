"""What each command does, as a function that takes arguments and returns a dataclass. Nothing here prints."""
