// Makes written_by_root.root, with the kinds of branch that uproot cannot write: root -l -b -q written_by_root.C
// Entry i holds i % 5 elements, and element j is 10 i + j, so the tests need no table of expected values.
void written_by_root() {
  gInterpreter->GenerateDictionary("vector<vector<float> >", "vector");
  TFile file("written_by_root.root", "RECREATE");
  const std::pair<const char*, int> trees[] = {{"zlib", 101}, {"lzma", 201}, {"lz4", 404}, {"zstd", 505}, {"unflushed", 101}};
  for (auto [name, compression] : trees) {
    file.SetCompressionSettings(compression);
    TTree tree(name, "");
    if (compression == 505) tree.SetAutoFlush(70);
    std::vector<float> floats;
    std::vector<double> doubles;
    std::vector<unsigned char> bytes;
    std::vector<short> shorts;
    std::vector<bool> flags;
    std::vector<std::vector<float>> nested;
    std::string text = "text";
    int n;
    float counted[5], matrix[5][3], fixed[3];
    double scalar;
    const int basket = 2000;
    tree.Branch("floats", &floats, basket);
    tree.Branch("scalar", &scalar, "scalar/D", basket);
    if (compression == 101) {
      tree.Branch("doubles", &doubles, basket);
      tree.Branch("bytes", &bytes, basket);
      tree.Branch("shorts", &shorts, basket);
      tree.Branch("flags", &flags, basket);
      tree.Branch("nested", &nested, basket);
      tree.Branch("text", &text);
      tree.Branch("n", &n, "n/I", basket);
      tree.Branch("counted", counted, "counted[n]/F", basket);
      tree.Branch("matrix", matrix, "matrix[n][3]/F", basket);
      tree.Branch("fixed", fixed, "fixed[3]/F", basket);
    }
    for (int i = 0; i < 300; ++i) {
      floats.clear(), doubles.clear(), bytes.clear(), shorts.clear(), flags.clear(), nested.clear();
      n = i % 5;
      scalar = i;
      for (int k = 0; k < 3; ++k) fixed[k] = 10 * i + k;
      for (int j = 0; j < n; ++j) {
        const int value = 10 * i + j;
        floats.push_back(value), doubles.push_back(value), shorts.push_back(value), counted[j] = value;
        bytes.push_back(value % 256), flags.push_back(value % 2), nested.emplace_back(j, value);
        for (int k = 0; k < 3; ++k) matrix[j][k] = value + 0.25 * k;
      }
      tree.Fill();
    }
    // AutoSave leaves the last baskets inside the tree's own record, as a job that was killed does.
    if (std::string(name) == "unflushed") tree.AutoSave(); else tree.Write();
  }
}
