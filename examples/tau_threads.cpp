// Identify taus on several threads, with a compiled model. `make threads-example` builds and runs it:
//
//   hltml model compile demo -o build/tau --name tau
//   c++ -std=c++17 -O2 -pthread -Ibuild/tau examples/tau_threads.cpp build/tau/libtau.a
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "tau.hpp"

namespace tau = hltml::tau;

// Physical values, in MeV and mm. The model sorts, truncates and transforms them itself.
struct Candidate {
  tau::ScalarRow scalar;
  std::vector<tau::TracksRow> tracks;
  std::vector<tau::ClustersRow> clusters;
};

// Stands for your reconstruction: a one-prong candidate that is less like a tau the wider and less isolated it is.
Candidate reconstruct(float width) {
  Candidate made;
  tau::ScalarRow& s = made.scalar;
  s.pt = 42000, s.ptJetSeed = 47000, s.mu = 40, s.nTracks = 1;
  s.centFrac = 1 - 4 * width, s.innerTrkAvgDist = width, s.dRmax = width;
  s.etOverPtLeadTrk = 1.7f, s.absipSigLeadTrk = 0.5f, s.SumPtTrkFrac = 4 * width, s.trFlightPathSig = -1111;
  s.massTrkSys = 140, s.ChPiEMEOverCaloEME = 0.3f, s.EMPOverTrkSysP = 1.1f;
  s.ptRatioEflowApprox = 1.05f, s.mEflowApprox = 800;

  tau::TracksRow& track = made.tracks.emplace_back();
  track.pt = 23000, track.d0 = 0.01f, track.z0sinThetaTJVA = 0.04f, track.dEta = width, track.dPhi = 0;
  track.nIBLHitsAndExp = 1, track.nPixelHitsPlusDeadSensors = 4, track.nSCTHitsPlusDeadSensors = 8;

  tau::TracksRow nearby = track;  // Outside the core, so it does not count as a prong.
  nearby.pt = 500 + 65536 * width, nearby.dEta = 0.25f;
  made.tracks.push_back(nearby);

  for (const float side : {-1.0f, 1.0f}) {
    tau::ClustersRow& cluster = made.clusters.emplace_back();
    cluster.et = 21000 + 2000 * side, cluster.dEta = width * side, cluster.dPhi = 0;
    cluster.SECOND_R = 1800, cluster.SECOND_LAMBDA = 6000, cluster.CENTER_LAMBDA = 220;
  }
  return made;
}

int main(int argc, char** argv) {
  const size_t threads = argc > 1 ? std::max(std::strtoul(argv[1], nullptr, 10), 1ul) : 8;
  std::vector<Candidate> candidates;
  for (int i = 0; i < 8192; ++i) candidates.push_back(reconstruct(static_cast<float>(i) / 40960));

  std::vector<tau::Result> results(candidates.size());
  std::vector<std::thread> workers;
  for (size_t first = 0; first < threads; ++first) {
    workers.emplace_back([&, first] {
      tau::Model identify;  // One for each thread. The weights are shared; it owns only a workspace.
      for (size_t i = first; i < candidates.size(); i += threads)
        results[i] = identify(candidates[i].scalar, candidates[i].tracks, candidates[i].clusters);
    });
  }
  for (std::thread& worker : workers) worker.join();

  size_t medium = 0;
  double sum = 0;
  for (const tau::Result& result : results) medium += result.pass.medium == 1, sum += result.score;
  std::printf("%zu of %zu candidates pass the medium working point; the scores add up to %.17g\n", medium,
              results.size(), sum);
}
