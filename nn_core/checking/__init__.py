"""What it takes to check a model that comes with no data."""
