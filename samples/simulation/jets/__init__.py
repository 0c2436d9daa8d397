"""e+e- to quarks in an ILD-like tracker, through a fast and a full chain. `events.simulate` runs it."""
