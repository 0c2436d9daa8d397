# b, c and light jets from CMS NanoAOD, beside the taggers that are stored in it.
#
#   hltml train examples/nanoaod_btag.yaml --set 'files=nano/*.root' -o btag.onnx
#   hltml evaluate examples/nanoaod_btag.yaml --set 'files=nano/*.root' --model btag.onnx -o btag \
#       --score DeepJet=Jet_btagDeepFlavB ParticleNet=Jet_btagPNetB UParT=Jet_btagUParTAK4B
#
# Standard NanoAOD has no tracks, so this tagger cannot match those. With PFNano, add a sequence with
# `index: JetPFCands_jetIdx`.
objects: Jet
where: Jet_pt > 20 && abs(Jet_eta) < 2.5
features:
  - log(Jet_pt)
  - abs(Jet_eta)
  - Jet_mass / Jet_pt
  - Jet_nConstituents
  - Jet_nSVs
  - Jet_chHEF
sequences:
  vertices:
    shared: true
    where: deltaR(SV_eta, Jet_eta, SV_phi, Jet_phi) < 0.4
    features: [SV_pt / Jet_pt, SV_mass, SV_ntracks, SV_dlenSig, SV_pAngle]
  muons:
    index: Muon_jetIdx
    features: [Muon_pt / Jet_pt, Muon_sip3d, 'deltaR(Muon_eta, Jet_eta, Muon_phi, Jet_phi)']
  electrons:
    index: Electron_jetIdx
    features: [Electron_pt / Jet_pt, Electron_sip3d]
classes:
  b: {where: Jet_hadronFlavour == 5}
  c: {where: Jet_hadronFlavour == 4}
  light: {where: Jet_hadronFlavour == 0}
targets:
  response: GenJet_pt[Jet_genJetIdx] / Jet_pt
reweight: [Jet_pt, abs(Jet_eta)]
network: {kind: transformer, width: 32}
working_points: {loose: 0.9, medium: 0.75, tight: 0.6}
spectators: [Jet_pt, Jet_eta, Jet_phi]
label: CMS Simulation
