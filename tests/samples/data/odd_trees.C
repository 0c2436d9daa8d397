// Makes odd_trees.root and odd_trees_friend.root, with trees that uproot cannot write: root -l -b -q odd_trees.C
// As in written_by_root.C, entry i holds i % 5 elements, and element j is 10 i + j.
const int entries = 60;

TTree* counting(const char* name, const char* branch, int count, bool reversed = false) {
  auto tree = new TTree(name, "");
  int value;
  tree->Branch("event", &value);
  if (branch) tree->Branch(branch, &value);
  for (int i = 0; i < count; ++i) value = reversed ? count - 1 - i : i, tree->Fill();
  tree->ResetBranchAddresses();
  return tree;
}

void odd_trees() {
  {
    TFile other("odd_trees_friend.root", "RECREATE");
    counting("elsewhere", "far", entries)->Write();
    TFile gone("gone.root", "RECREATE");
    counting("gone", "lost", entries)->Write();
  }
  TFile file("odd_trees.root", "RECREATE");

  TTree offsets("offset_map", "");
  ROOT::TIOFeatures features;
  features.Set(ROOT::Experimental::EIOFeatures::kGenerateOffsetMap);
  offsets.SetIOFeatures(features);
  int n;
  float counted[5], matrix[5][3];
  Float16_t halves[5];
  std::vector<float> floats;
  struct { float x; int y; float z[2]; } leaves;
  offsets.Branch("n", &n, "n/I", 200);
  offsets.Branch("counted", counted, "counted[n]/F", 300);
  offsets.Branch("matrix", matrix, "matrix[n][3]/F", 300);
  offsets.Branch("halves", halves, "halves[n]/f", 300);
  offsets.Branch("floats", &floats, 300);
  offsets.Branch("leaves", &leaves, "x/F:y/I:z[2]/F", 300);
  for (int i = 0; i < entries; ++i) {
    n = i % 5, floats.clear();
    leaves = {i + 0.5f, -i, {1.f * i, 2.f * i}};
    for (int j = 0; j < n; ++j) {
      floats.push_back(halves[j] = counted[j] = 10 * i + j);
      for (int k = 0; k < 3; ++k) matrix[j][k] = counted[j] + 0.25 * k;
    }
    offsets.Fill();
  }
  offsets.Write();

  auto twice = counting("filled_twice", "twice", entries);
  twice->GetBranch("twice")->Fill();
  twice->Write();

  counting("beside", "near", entries, true)->Write();
  counting("shorter", "few", entries - 1)->Write();
  auto indexed = counting("indexed", "shuffled", entries, true);
  indexed->BuildIndex("event");
  indexed->Write();
  auto owner = counting("befriended", nullptr, entries);
  for (auto name : {"alias=beside", "shorter", "indexed"}) owner->AddFriend(name);
  owner->AddFriend("elsewhere", "odd_trees_friend.root");
  owner->AddFriend("gone", "gone.root");
  owner->Write();
  gSystem->Unlink("gone.root");
}
