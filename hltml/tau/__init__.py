"""The tau commands."""
