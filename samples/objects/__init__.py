"""Any objects, with their constituents, from any ntuple."""
