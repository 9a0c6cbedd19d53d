"""Running sessions, in this process or in a child."""
