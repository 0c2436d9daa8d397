# b, c and light jets from their tracks, with a transformer. The file is shaped as NanoAOD is: flat
# collections, and an index from each track to its jet.
#
#   hltml train examples/jet_flavour.yaml -o jets.onnx
#   hltml evaluate examples/jet_flavour.yaml --model jets.onnx -o jets
#
# The bundled file has 1,400 jets, enough for a trial. For more: hltml simulate flav -o more.root,
# and add --set files=more.root to both commands.
files: ../samples/data/jets_marlin.root
objects: Jet
features:
  - log(Jet_e)
  - abs(Jet_pz) / Jet_e
sequences:
  tracks:
    index: Track_jet
    features:
      - Track_d0 / sqrt(Track_cov0)
      # The same significance, positive if the track crosses the jet's axis in front of the beam
      - Track_d0 / sqrt(Track_cov0) * sign(deltaPhi(atan2(Jet_py, Jet_px), Track_phi))
      - abs(Track_z0) / sqrt(Track_cov9)
      - log(Track_cov0)
      - log(abs(Track_omega))
      - deltaPhi(Track_phi, atan2(Jet_py, Jet_px))
      - asinh(Track_tanLambda) - asinh(Jet_pz / hypot(Jet_px, Jet_py))
      - Track_vertexHits
      - Track_lepton != 0
classes:
  b: {where: Jet_flavour == 5}
  c: {where: Jet_flavour == 4}
  light: {where: Jet_flavour == 1}
network: {kind: transformer, width: 32}
working_points: {loose: 0.9, medium: 0.8, tight: 0.6}
spectators:
  - Jet_e
  - atan2(Jet_py, Jet_px)
label: hltml simulation
