// From tracks to tags in C++. `make cpp-flavour` builds and runs it:
//
//   hltml model compile demo-flav -o build/btag --name btag
//   c++ -std=c++17 -O2 -I build/btag examples/flavour_tags.cpp build/btag/libbtag.a -o build/flavour_tags
#include <cmath>
#include <cstdio>
#include <vector>

#include "btag.hpp"

constexpr double tesla = 3.5;

// A track with this momentum in GeV, from a point in mm. A real program copies its track fit's results.
hltml_track track_from(const double (&origin)[3], double px, double py, double pz, int charge, int jet) {
  const double pt = std::hypot(px, py), radius = charge * pt / (2.99792458e-4 * tesla);
  const double centre_x = origin[0] + radius * py / pt, centre_y = origin[1] - radius * px / pt;
  hltml_track track{};
  track.d0 = radius - charge * std::hypot(centre_x, centre_y);
  track.phi = std::atan2(charge * centre_x, -charge * centre_y);
  track.omega = 1 / radius;
  track.z0 = origin[2] - radius * std::remainder(track.phi - std::atan2(py, px), 2 * M_PI) * pz / pt;
  track.tan_lambda = pz / pt;
  track.covariance[0] = track.covariance[9] = 0.006 * 0.006;
  track.covariance[2] = track.covariance[14] = 3e-4 * 3e-4;
  track.covariance[5] = 1e-7 * 1e-7;
  track.jet = jet;
  track.charge = charge;
  return track;
}

int main() {
  // The first jet has a B decay, and then a D decay. The second has only tracks from the collision.
  const double collision[] = {0, 0, 0}, b_decay[] = {2.4, 1.2, 0.9}, d_decay[] = {4.0, 2.1, 1.4};
  const std::vector<hltml_jet> jets = {{36, 18, 13, 45}, {-36, -18, -13, 45}};
  const std::vector<hltml_track> tracks = {
      track_from(b_decay, 4.0, 3.0, 1.0, +1, 0),       track_from(b_decay, 3.5, 0.9, 2.1, -1, 0),
      track_from(b_decay, 2.2, 1.0, 0.2, +1, 0),       track_from(d_decay, 5.1, 2.0, 2.3, -1, 0),
      track_from(d_decay, 4.4, 3.0, 1.1, +1, 0),       track_from(collision, 1.5, 0.4, 0.9, -1, 0),
      track_from(collision, 0.9, 0.8, 0.1, +1, 0),     track_from(collision, -9.0, -4.1, -3.6, -1, 1),
      track_from(collision, -6.2, -3.6, -2.0, +1, 1),  track_from(collision, -3.0, -1.1, -0.7, -1, 1),
      track_from(collision, -1.2, -1.0, -0.8, +1, 1),  track_from(collision, -0.8, 0.1, -0.2, -1, 1),
  };

  hltml::btag::Model tagger;  // One for each thread.
  hltml::btag::TaggedEvent tagged;
  tagger.tag({tesla, jets, tracks}, tagged);

  for (size_t jet = 0; jet < jets.size(); ++jet) {
    const hltml_jet_tags& tags = tagged.jets[jet];
    std::printf("jet %zu: btag %.2f, ctag %.2f, vertex charge %d\n", jet, tags.btag, tags.ctag, tags.b_vertex_charge);
    for (const hltml_vertex& vertex : tagged.secondaries_of(jet))
      std::printf("  %d tracks at (%.2f, %.2f, %.2f) mm\n", static_cast<int>(vertex.n_tracks), vertex.x, vertex.y, vertex.z);
  }
}
