// tag_events EVENTS RESULTS THREADS ROUNDS: tag the events that tag_events.py wrote, one a call, with traps on.
// Each thread writes its results to the file. The seconds of each later round's calls are printed.
#include <cfenv>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <thread>

#include "tagger.hpp"

struct Stored {
  hltml_event whole;
  std::vector<hltml_jet> jets;
  std::vector<hltml_track> tracks;
  std::vector<hltml_neutral> neutrals;
  std::vector<float> jet_extras, track_extras;

  hltml::tagger::Event event() const {
    hltml::tagger::Event given(whole.field, jets, tracks, neutrals);
    given.jet_extras = jet_extras;
    given.track_extras = track_extras;
    given.beam_spot = whole.beam_spot;
    if (whole.has_primary_z) given.primary_z = whole.primary_z;
    return given;
  }
};

template <class T>
std::vector<T> read(std::istream& file, int64_t count) {
  std::vector<T> items(static_cast<size_t>(count));
  file.read(reinterpret_cast<char*>(items.data()), count * static_cast<int64_t>(sizeof(T)));
  return items;
}

template <class T>
void append(std::string& bytes, hltml::Span<T> items) {
  if (items.size()) bytes.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T));
}

std::string tag_all(const std::vector<Stored>& events) {
  feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
  hltml::tagger::Model tagger;
  hltml::tagger::TaggedEvent tagged;
  std::string probabilities, jets, tracks, primaries, secondaries;
  for (const Stored& stored : events) {
    tagger.tag(stored.event(), tagged);
    append<float>(probabilities, tagged.probabilities);
    append<hltml_jet_tags>(jets, tagged.jets);
    append<hltml_track_result>(tracks, tagged.tracks);
    append<hltml_vertex>(primaries, {&tagged.primary, 1});
    for (size_t jet = 0; jet < tagged.jets.size(); ++jet) append(secondaries, tagged.secondaries_of(jet));
  }
  return probabilities + jets + tracks + primaries + secondaries;
}

int main(int, char** words) {
  std::vector<Stored> events;
  for (std::ifstream file(words[1], std::ios::binary); file.peek() != EOF;) {
    const hltml_event whole = read<hltml_event>(file, 1)[0];
    events.push_back({whole, read<hltml_jet>(file, whole.n_jets), read<hltml_track>(file, whole.n_tracks),
                      read<hltml_neutral>(file, whole.n_neutrals),
                      read<float>(file, reinterpret_cast<int64_t>(whole.jet_extras)),
                      read<float>(file, reinterpret_cast<int64_t>(whole.track_extras))});
  }

  std::vector<std::string> results(std::stoul(words[3]));
  std::vector<std::thread> threads;
  for (std::string& result : results) threads.emplace_back([&] { result = tag_all(events); });
  for (std::thread& thread : threads) thread.join();
  std::ofstream file(words[2], std::ios::binary);
  for (const std::string& result : results) file << result;

  hltml::tagger::Model tagger;
  hltml::tagger::TaggedEvent tagged;
  std::vector<double> seconds;
  for (int round = std::stoi(words[4]); round > 0; --round) {
    for (const Stored& stored : events) {
      const auto start = std::chrono::steady_clock::now();
      tagger.tag(stored.event(), tagged);
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
  }
  for (const double taken : seconds) std::printf("%g\n", taken);
}
