# CMS's HLT ParticleNet for AK4 jets on PFNano, with its preprocess.json beside it:
#
#   hltml score pfnano.root --model particle-net.onnx --config examples/pfnano_particlenet.yaml -o scores.root
#
# PFNano lacks a few of the variables, and has offline particles. This shows how to map names; the scores are
# not those of the trigger.
objects: Jet
where: Jet_pt > 20 && abs(Jet_eta) < 2.5
keep: {pt: Jet_pt, flavour: Jet_hadronFlavour}
sequences:
  pf:
    index: JetPFCands_jetIdx
    sort_by: PFCands_pt
    variables:
      jet_pfcand_pt_log: log(PFCands_pt)
      jet_pfcand_energy_log: log(hypot(PFCands_pt * cosh(PFCands_eta), PFCands_mass))
      jet_pfcand_deta: PFCands_eta - Jet_eta
      jet_pfcand_dphi: deltaPhi(PFCands_phi, Jet_phi)
      jet_pfcand_eta: PFCands_eta
      jet_pfcand_charge: PFCands_charge
      jet_pfcand_frompv: PFCands_pvAssocQuality
      jet_pfcand_nlostinnerhits: PFCands_lostInnerHits
      jet_pfcand_track_chi2: max(PFCands_trkChi2, 0)
      jet_pfcand_track_qual: PFCands_trkQuality
      jet_pfcand_dz: where(PFCands_dzErr > 0, PFCands_dz, 0)
      jet_pfcand_dzsig: where(PFCands_dzErr > 0, abs(PFCands_dz) / PFCands_dzErr, 0)
      jet_pfcand_dxy: where(PFCands_d0Err > 0, PFCands_d0, 0)
      jet_pfcand_dxysig: where(PFCands_d0Err > 0, abs(PFCands_d0) / PFCands_d0Err, 0)
      jet_pfcand_etarel: JetPFCands_btagEtaRel
      jet_pfcand_pperp_ratio: JetPFCands_btagPtRatio
      jet_pfcand_ppara_ratio: JetPFCands_btagPParRatio
      jet_pfcand_trackjet_d3d: JetPFCands_btagSip3dVal
      jet_pfcand_trackjet_d3dsig: JetPFCands_btagSip3dSig
      jet_pfcand_trackjet_dist: -JetPFCands_btagJetDistVal
      jet_pfcand_trackjet_decayL: 0
      jet_pfcand_npixhits: 4 * abs(PFCands_charge)
      jet_pfcand_nstriphits: 12 * abs(PFCands_charge)
  sv:
    index: JetSVs_jetIdx
    sort_by: JetSVs_pt
    variables:
      jet_sv_pt_log: log(JetSVs_pt)
      jet_sv_mass: JetSVs_mass
      jet_sv_deta: SV_eta - Jet_eta
      jet_sv_dphi: JetSVs_phirel
      jet_sv_eta: SV_eta
      jet_sv_ntrack: JetSVs_ntracks
      jet_sv_chi2: JetSVs_normchi2
      jet_sv_dxy: JetSVs_dxy
      jet_sv_dxysig: JetSVs_dxysig
      jet_sv_d3d: JetSVs_d3d
      jet_sv_d3dsig: JetSVs_d3dsig
