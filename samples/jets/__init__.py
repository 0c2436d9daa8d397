"""Jets with their tracks: read from our ntuple, Delphes or EDM4hep, or simulated."""
