"""The ``hltml`` command: one module a group, each importing its work only when a command runs."""
