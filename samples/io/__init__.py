"""Reading and writing ROOT files, tables and YAML. Nothing here knows a physics system."""
