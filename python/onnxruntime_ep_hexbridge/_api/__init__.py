"""The library's public functions. They turn keywords into a model, inputs and settings, and call a tool."""
