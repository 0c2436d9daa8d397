"""The flavour-tagging commands."""
