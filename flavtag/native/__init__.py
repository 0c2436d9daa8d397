"""The call from tracks to tags that a compiled tagger has."""
