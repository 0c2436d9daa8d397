"""Jets with their tracks, from our ntuple, Delphes or EDM4hep."""
