# b, c and light jets from CMS's PFNano. Its particles have impact parameters but no full covariance, so the
# vertexing chain of `hltml flav` cannot run on them; this takes CMS's own secondary vertices instead.
#
#   hltml train examples/pfnano_flavour.yaml --set files='ttbar/*.root' -o btag.onnx
#   hltml evaluate examples/pfnano_flavour.yaml --set files='test/*.root' --model btag.onnx \
#       --score Jet_btagDeepFlavB -o btag
files: pfnano/*.root
objects: Jet
where: Jet_pt > 20 && abs(Jet_eta) < 2.5
features: [log(Jet_pt), abs(Jet_eta)]
sequences:
  particles:
    index: JetPFCands_jetIdx
    sort_by: PFCands_pt
    limit: 30
    features:
      - log(PFCands_pt / Jet_pt)
      - deltaR(PFCands_eta, PFCands_phi, Jet_eta, Jet_phi)
      - abs(PFCands_charge)
      - abs(PFCands_pdgId) == 11 || abs(PFCands_pdgId) == 13
      - PFCands_puppiWeight
      # A particle without a track has errors of -1, and some tracks have a significance that is NaN.
      - where(PFCands_d0Err > 0, abs(PFCands_d0) / PFCands_d0Err, 0)
      - where(PFCands_dzErr > 0, abs(PFCands_dz) / PFCands_dzErr, 0)
      - where(isfinite(JetPFCands_btagSip3dSig), JetPFCands_btagSip3dSig, 0)
  vertices:
    index: JetSVs_jetIdx
    sort_by: JetSVs_d3dsig
    limit: 4
    features: [JetSVs_mass, JetSVs_pt / Jet_pt, JetSVs_ntracks, JetSVs_d3d, JetSVs_d3dsig, JetSVs_deltaR]
classes:
  b: {where: Jet_hadronFlavour == 5}
  c: {where: Jet_hadronFlavour == 4}
  light: {where: Jet_hadronFlavour == 0}
working_points: {loose: {mistag: 0.1}, medium: {mistag: 0.01}}
