// A compiled tau identifier as a column of ROOT's RDataFrame. `make rdataframe-example` builds and runs it.
//
//   tau_rdataframe FOLDER_OF_THE_COMPILED_MODEL FILE.root
#include <TInterpreter.h>
#include <TROOT.h>

#include <ROOT/RDataFrame.hxx>
#include <cstdio>
#include <string>
#include <vector>

#include "tau.hpp"

namespace tau = hltml::tau;

// "function(TauTracks.pt, TauTracks.d0, ...)", with the variables that the model takes.
template <class Row>
std::string of_branches(const std::string& function, const std::string& prefix) {
  std::string arguments;
  for (const char* variable : Row::variables) arguments += (arguments.empty() ? "" : ", ") + prefix + variable;
  return function + "(" + arguments + ")";
}

int main(int argc, char** argv) {
  if (argc != 3) return std::fputs("usage: tau_rdataframe FOLDER FILE.root\n", stderr), 2;
  gInterpreter->AddIncludePath(argv[1]);
  gInterpreter->Declare(R"(#include "tau.hpp")");
  ROOT::EnableImplicitMT();
  ROOT::RDataFrame frame("tree", argv[2]);

  std::vector<tau::Model> models(frame.GetNSlots());  // One for each thread.
  const auto identify = [&](unsigned slot, const tau::ScalarRow& scalar, const std::vector<tau::TracksRow>& tracks,
                            const std::vector<tau::ClustersRow>& clusters) {
    return models[slot](scalar, tracks, clusters);
  };
  auto taus = frame.Filter("abs(TauJets.eta) < 1.37f")
                  .Define("scalar", of_branches<tau::ScalarRow>("hltml::row<hltml::tau::ScalarRow>", "TauJets."))
                  .Define("tracks", of_branches<tau::TracksRow>("hltml::rows<hltml::tau::TracksRow>", "TauTracks."))
                  .Define("clusters", of_branches<tau::ClustersRow>("hltml::rows<hltml::tau::ClustersRow>", "TauClusters."))
                  .DefineSlot("id", identify, {"scalar", "tracks", "clusters"});

  auto central = taus.Count();
  auto medium = taus.Filter([](const tau::Result& id) { return id.pass.medium == 1; }, {"id"}).Count();
  std::printf("%llu of %llu central candidates pass the medium working point\n", *medium, *central);
}
