"""The commands that work on any model file: info, check and convert."""
