# Hadronic taus against electrons and jets, from CMS NanoAOD with its TauProd collection.
#
#   hltml train examples/nanoaod_taus.yaml --set 'files=nano/*.root' -o taus.onnx
#   hltml evaluate examples/nanoaod_taus.yaml --set 'files=nano/*.root' --model taus.onnx \
#       --score DeepTau=Tau_rawDeepTau2018v2p5VSjet -o taus
objects: Tau
where: Tau_pt > 20 && abs(Tau_eta) < 2.5
features:
  - log(Tau_pt)
  - abs(Tau_eta)
  - Tau_chargedIso / Tau_pt
  - Tau_neutralIso / Tau_pt
  - Tau_mass
sequences:
  products:
    index: TauProd_tauIdx
    sort_by: TauProd_pt
    limit: 10
    features:
      - log(TauProd_pt / Tau_pt)
      - deltaR(TauProd_eta, Tau_eta, TauProd_phi, Tau_phi)
      - abs(TauProd_pdgId) == 211
      - abs(TauProd_pdgId) == 11
classes:
  tau: {where: Tau_genPartFlav == 5}
  electron: {where: Tau_genPartFlav == 1 || Tau_genPartFlav == 3}
  jet: {where: Tau_genPartFlav == 0}
reweight: Tau_pt
network: transformer
working_points: {loose: 0.8, medium: 0.7, tight: 0.6}
spectators: [Tau_pt, Tau_eta, Tau_phi]
label: CMS Simulation
