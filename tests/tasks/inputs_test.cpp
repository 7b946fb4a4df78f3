#include "tasks/inputs.h"

#include <cmath>

#include "base/elements.h"
#include "formats/npz.h"
#include "media/png_sample.h"

namespace nybble::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

Tensor scalar(float value) { return Tensor::from<float>({value}, {}); }

class LoadInputs : public testing::Test {
 protected:
  std::string npy(const std::string& name, const Tensor& tensor) const { return folder.write(name, npy_file(tensor)); }

  std::string npz(const std::vector<NamedTensor>& members) const {
    write_npz(folder.path() / "all.npz", members);
    return folder.path() / "all.npz";
  }

  // Each input's name and first element.
  std::vector<std::pair<std::string, float>> load(const std::vector<std::string>& arguments) const {
    std::vector<std::pair<std::string, float>> loaded;
    for (const auto& [name, tensor] : load_inputs(arguments, inputs, {}))
      loaded.emplace_back(name, tensor.values<float>()[0]);
    return loaded;
  }

  Tensor cast(const Tensor& tensor, DType dtype) const {
    return load_inputs({npy("x.npy", tensor)}, {{"x", dtype}}, {}).at(0).tensor;
  }

  TemporaryFolder folder;
  std::vector<TensorInfo> inputs = {
      {"a", DType::float32}, {.name = "gain", .dtype = DType::float32, .optional = true}, {"/m/b.0:1", DType::float32}};
  const std::string one = npy("one", scalar(1));
  const std::string two = npy("снимок 7.JPG", scalar(2));
};

TEST_F(LoadInputs, UnnamedFilesFillWhatIsLeftWithDefaultsLast) {
  EXPECT_THAT(load({one, two}), ElementsAre(Pair("a", 1), Pair("/m/b.0:1", 2)));
  EXPECT_THAT(load({one, "a=" + two}), ElementsAre(Pair("a", 2), Pair("/m/b.0:1", 1)));
  EXPECT_THAT(load({"/m/b.0:1=" + one, one, two}), ElementsAre(Pair("a", 1), Pair("gain", 2), Pair("/m/b.0:1", 1)));
}

TEST_F(LoadInputs, NamesAndPathsMayHoldEqualsSigns) {
  const std::string path = npy("lr=0.1/a=b.npy", scalar(3));
  inputs.push_back({"a=b", DType::float32});
  EXPECT_THAT(load({path, "gain=" + path, "a=b=" + one}), ElementsAre(Pair("a", 3), Pair("gain", 3), Pair("a=b", 1)));
}

TEST_F(LoadInputs, ArchiveMembersGoByName) {
  const std::string named = npz({{"/m/b.0:1", scalar(2)}, {"a", scalar(1)}});
  EXPECT_THAT(load({named}), ElementsAre(Pair("a", 1), Pair("/m/b.0:1", 2)));
  EXPECT_THAT(load({"a=" + named}), ElementsAre(Pair("a", 1)));
  EXPECT_THAT([&] { load({"gain=" + named}); }, fails_with("all.npz", "but no 'gain'"));
  EXPECT_THAT(load({npz({{"arr_0", scalar(1)}, {"arr_1", scalar(2)}})}),
              ElementsAre(Pair("a", 1), Pair("/m/b.0:1", 2)));

  const std::string other = npz({{"other", scalar(5)}});
  EXPECT_THAT(load({"gain=" + other}), ElementsAre(Pair("gain", 5)));
  EXPECT_THAT([&] { load({other}); }, fails_with("all.npz", "no input 'other'", "'a', 'gain', '/m/b.0:1'"));
  inputs.pop_back();
  EXPECT_THAT(load({other}), ElementsAre(Pair("a", 5)));
}

TEST_F(LoadInputs, OnnxTensorsGoByTheirOwnNameIfItMatches) {
  const auto pb = [&](const std::string& name) -> std::string {
    return folder.write(name + ".pb", tensor_head(name, 1, {1}) + field(9, bytes_of<float>({4})));
  };
  EXPECT_THAT(load({pb("gain"), pb("else")}), ElementsAre(Pair("a", 4), Pair("gain", 4)));
  EXPECT_THAT(load({"a=" + pb("gain")}), ElementsAre(Pair("a", 4)));
}

TEST_F(LoadInputs, MistakesListTheInputs) {
  const char* const all = "'a', 'gain', '/m/b.0:1'";
  EXPECT_THAT([&] { load({"c=" + one}); }, fails_with("no input 'c'", all));
  EXPECT_THAT([&] { load({"a=" + one, "a=" + two}); }, fails_with("'a' is given twice", one, two, all));
  EXPECT_THAT([&] { load({one, one, one, two}); }, fails_with(two, "no input is left", all));
}

TEST_F(LoadInputs, BadFilesAreNamed) {
  EXPECT_THAT([&] { load({"a=" + one + ".absent"}); }, fails_with(one + ".absent: no such file"));
  EXPECT_THAT([&] { load({"a="}); }, fails_with("NAME=FILE"));
  EXPECT_THAT([&] { load({folder.write("x.npy", "")}); }, fails_with("x.npy", "empty"));
  EXPECT_THAT([&] { load({folder.write("x.csv", "1,2\n")}); }, fails_with("x.csv", "Pass an .npy"));
}

TEST_F(LoadInputs, CastsWhereNoValueIsLost) {
  EXPECT_THAT(to_vector<float>(cast(Tensor::from<double>({0.1, -INFINITY}, {2}), DType::float32)),
              ElementsAre(0.1f, -INFINITY));
  EXPECT_EQ(cast(Tensor::from<int32_t>({-5}, {}), DType::int64).values<int64_t>()[0], -5);
  EXPECT_EQ(cast(scalar(255), DType::uint8).values<uint8_t>()[0], 255);
  EXPECT_TRUE(cast(Tensor::from<int64_t>({1}, {}), DType::boolean).values<bool>()[0]);

  const std::pair<Tensor, DType> lossy[] = {
      {scalar(1.5), DType::int64},
      {scalar(NAN), DType::int32},
      {scalar(1e6), DType::float16},
      {scalar(2), DType::boolean},
      {Tensor::from<int32_t>({256}, {}), DType::uint8},
      {Tensor::from<int64_t>({-1}, {}), DType::uint64},
      {Tensor::from<int32_t>({(1 << 24) + 1}, {}), DType::float32},
      {Tensor::from<int64_t>({(int64_t{1} << 53) + 1}, {}), DType::float64},
  };
  for (const auto& c : lossy)
    EXPECT_THAT([&] { cast(c.first, c.second); }, fails_with("x.npy: input 'x'", "cannot hold"));
}

#ifdef NYBBLE_IMAGES
TEST_F(LoadInputs, OnlyImagesAskForTheConfig) {
  int asked = 0;
  const ImageSettings settings = {.open_config = [&](const std::string&) {
    ++asked;
    return std::nullopt;
  }};
  inputs = {{"image", DType::uint8, {1, 3, 1, 1}}};
  load_inputs({one}, inputs, settings);
  EXPECT_EQ(asked, 0);
  const std::string png = folder.write("photo.jpg", png_file(1, 1, 8, kPngRgb, {{1, 2, 3}}));
  EXPECT_THAT(to_vector<int>(load_inputs({png}, inputs, settings).at(0).tensor), ElementsAre(1, 2, 3));
  EXPECT_GT(asked, 0);
}
#endif

}  // namespace
}  // namespace nybble::test
