// Decide on one tau candidate with onnxruntime's C++ API. `make cpp-example` builds and runs it.
// Sorting, transforms, routing, the BDT fallback, flattening and working points are all in the model file.
#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

using Object = std::map<std::string, float>;  // Physical values by name, in MeV and mm.

const Object candidate = {
    {"pt", 42000}, {"ptJetSeed", 47000}, {"mu", 40}, {"nTracks", 1}, {"centFrac", 0.88},
    {"etOverPtLeadTrk", 1.7}, {"innerTrkAvgDist", 0.02}, {"absipSigLeadTrk", 2.5}, {"SumPtTrkFrac", 0},
    {"dRmax", 0.02}, {"trFlightPathSig", -1111}, {"massTrkSys", 140}, {"ChPiEMEOverCaloEME", 0.3},
    {"EMPOverTrkSysP", 1.1}, {"ptRatioEflowApprox", 1.05}, {"mEflowApprox", 800}};
const std::vector<Object> tracks = {
    {{"pt", 23000}, {"d0", 0.05}, {"z0sinThetaTJVA", 0.04}, {"dEta", 0.012}, {"dPhi", -0.016},
     {"nIBLHitsAndExp", 1}, {"nPixelHitsPlusDeadSensors", 4}, {"nSCTHitsPlusDeadSensors", 8}}};
const std::vector<Object> clusters = {
    {{"et", 19000}, {"dEta", -0.01}, {"dPhi", 0.015}, {"SECOND_R", 1800}, {"SECOND_LAMBDA", 6000}, {"CENTER_LAMBDA", 220}},
    {{"et", 24000}, {"dEta", 0.01}, {"dPhi", -0.02}, {"SECOND_R", 14000}, {"SECOND_LAMBDA", 90000}, {"CENTER_LAMBDA", 750}}};

// A tensor of these objects' values, in the order of variables that the model file lists for the input.
Ort::Value tensor(const Ort::Session& session, const std::string& input, const std::vector<Object>& objects,
                  std::vector<int64_t> shape) {
  Ort::AllocatorWithDefaultOptions allocator;
  const auto key = "hltml.variables." + input;
  const auto listed = session.GetModelMetadata().LookupCustomMetadataMapAllocated(key.c_str(), allocator);
  if (!listed) throw std::runtime_error("the model has no input " + input);
  std::vector<std::string> names;
  std::istringstream lines(listed.get());
  for (std::string name; std::getline(lines, name);) names.push_back(name);

  shape.push_back(names.size());
  auto result = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  float* next = result.GetTensorMutableData<float>();
  for (const auto& object : objects) {
    for (const auto& name : names) {
      if (!object.count(name)) throw std::runtime_error("the model needs " + name + " in " + input);
      *next++ = object.at(name);
    }
  }
  return result;
}

Ort::Value length(int64_t steps) {
  const int64_t batch = 1;
  auto result = Ort::Value::CreateTensor<int64_t>(Ort::AllocatorWithDefaultOptions(), &batch, 1);
  *result.GetTensorMutableData<int64_t>() = steps;
  return result;
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: tau_decision MODEL.onnx");
  Ort::Env environment(ORT_LOGGING_LEVEL_WARNING, "tau_decision");
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(environment, argv[1], options);

  const int64_t n_tracks = tracks.size(), n_clusters = clusters.size();
  const char* input_names[] = {"scalar", "tracks", "tracks_length", "clusters", "clusters_length"};
  const Ort::Value inputs[] = {tensor(session, "scalar", {candidate}, {1}),
                               tensor(session, "tracks", tracks, {1, n_tracks}), length(n_tracks),
                               tensor(session, "clusters", clusters, {1, n_clusters}), length(n_clusters)};
  const char* output_names[] = {"score", "flat_score", "identifier", "pass"};
  const auto outputs = session.Run(Ort::RunOptions{}, input_names, inputs, 5, output_names, 4);

  for (int i = 0; i < 3; ++i) std::printf("%s %.7g\n", output_names[i], *outputs[i].GetTensorData<float>());
  const float* passes = outputs[3].GetTensorData<float>();
  for (const char* point : {"very_loose", "loose", "medium", "tight"}) std::printf("pass_%s %g\n", point, *passes++);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
