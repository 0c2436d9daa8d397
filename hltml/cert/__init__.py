"""The certification commands, as functions."""
