"""``hltml train``, ``score`` and ``evaluate``: any tagger from any ntuple."""
