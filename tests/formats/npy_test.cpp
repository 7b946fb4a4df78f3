#include "formats/npy.h"

#include <numeric>

#include "base/elements.h"
#include "formats/npz.h"
#include "formats/samples.h"

namespace nybble::test {
namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;

// np.savez_compressed(file, x=np.arange(6, dtype="<i2").reshape(2, 3)), from NumPy 2.4.
constexpr std::string_view kDeflated =
    "\x50\x4b\x03\x04\x2d\x00\x00\x00\x08\x00\x00\x00\x21\x00\x1a\x4e\x98\x7e\xff\xff\xff\xff\xff\xff\xff\xff\x05"
    "\x00\x14\x00\x78\x2e\x6e\x70\x79\x01\x00\x10\x00\x8c\x00\x00\x00\x00\x00\x00\x00\x52\x00\x00\x00\x00\x00\x00"
    "\x00\x9b\xec\x17\xea\x1b\x10\xc9\xc8\x50\xc6\x50\xad\x9e\x92\x5a\x9c\x5c\xa4\x6e\xa5\xa0\x6e\x93\x69\xa4\xae"
    "\xa3\xa0\x9e\x96\x5f\x54\x52\x94\x98\x17\x9f\x5f\x94\x92\x0a\x12\x77\x4b\xcc\x29\x4e\x05\x8a\x17\x67\x24\x16"
    "\xa4\x02\xf9\x1a\x46\x3a\x0a\xc6\x9a\x3a\x0a\xb5\x0a\x64\x03\x2e\x06\x06\x46\x06\x26\x06\x66\x06\x16\x06\x56"
    "\x06\x00\x50\x4b\x01\x02\x2d\x03\x2d\x00\x00\x00\x08\x00\x00\x00\x21\x00\x1a\x4e\x98\x7e\x52\x00\x00\x00\x8c"
    "\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80\x01\x00\x00\x00\x00\x78\x2e\x6e\x70\x79\x50"
    "\x4b\x05\x06\x00\x00\x00\x00\x01\x00\x01\x00\x33\x00\x00\x00\x89\x00\x00\x00\x00\x00"sv;

std::string npy(const std::string& dict, const std::string& data, char version = 1) {
  const std::string length = bytes_of<uint32_t>({static_cast<uint32_t>(dict.size())}).substr(0, version == 1 ? 2 : 4);
  return std::string("\x93NUMPY") + version + '\0' + length + dict + data;
}

TEST(Npy, ReadsEveryVersionAndSpelling) {
  const char* const dicts[] = {"{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }   \n",
                               R"({"shape":(2L,),"fortran_order":True,"descr":"=f4"})"};
  for (const char* dict : dicts) {
    for (const char version : {1, 2, 3}) {
      const Tensor tensor = read_npy(blob(npy(dict, bytes_of<float>({1, 2}), version)));
      EXPECT_THAT(tensor.shape(), ElementsAre(2));
      EXPECT_EQ(tensor.values<float>()[1], 2);
    }
  }
}

TEST(Npy, UndoesFortranAndByteOrder) {
  std::vector<uint16_t> stored;
  for (int k = 0; k < 4; ++k) {
    for (int j = 0; j < 3; ++j) {
      for (int i = 0; i < 2; ++i) stored.push_back(__builtin_bswap16(12 * i + 4 * j + k));
    }
  }
  std::vector<int> counting(24);
  std::iota(counting.begin(), counting.end(), 0);
  const Tensor tensor =
      read_npy(blob(npy("{'descr': '>u2', 'fortran_order': True, 'shape': (2, 3, 4)}", bytes_of(stored))));
  EXPECT_THAT(tensor.shape(), ElementsAre(2, 3, 4));
  EXPECT_EQ(to_vector<int>(tensor), counting);
}

TEST(Npy, WritesNumpysHeader) {
  std::string expected("\x93NUMPY\x01\x00\x76\x00{'descr': '<f4', 'fortran_order': False, 'shape': (3,), }"sv);
  expected.resize(127, ' ');
  EXPECT_EQ(npy_header(DType::float32, {3}), expected + '\n');
}

TEST(Npy, RefusesWhatIsNoPlainArray) {
  const struct {
    const char* dict;
    const char* cause;
  } cases[] = {
      {"{'descr': '|O', 'fortran_order': False, 'shape': (1,)}", "pickled"},
      {"{'descr': '<c8', 'fortran_order': False, 'shape': (1,)}", "'<c8'"},
      {"{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,)}", "structured"},
      {"{'descr': '<f4', 'shape': (1,)}", "damaged"},
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}", "damaged"},
      {"{'descr': '<f4', 'fortran_order': True, 'shape': (35184372088832,)}", "too small"},
  };
  for (const auto& c : cases)
    EXPECT_THAT([&] { read_npy(blob(npy(c.dict, "12345678"), "x.npy")); }, fails_with("x.npy: ", c.cause));
}

TEST(Npy, RefusesCutsAndSurvivesDamage) {
  const std::string file = npy_file(Tensor::from<float>({1, 2}, {2}));
  expect_every_cut_refused(file, read_npy);
  expect_damage_survived(file, read_npy);
}

TEST(Npz, ReadsDeflatedMembers) {
  const std::vector<NamedTensor> members = read_npz(blob(kDeflated));
  ASSERT_EQ(members.size(), 1);
  EXPECT_EQ(members[0].name, "x");
  EXPECT_THAT(members[0].tensor.shape(), ElementsAre(2, 3));
  EXPECT_THAT(to_vector<int>(members[0].tensor), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(Npz, RoundTripsEveryTypeShapeAndName) {
  std::vector<NamedTensor> tensors = {{"/layer/输出:0", Tensor::from<float>({5}, {})},
                                      {"a.npy", Tensor::zeros(DType::int8, {0, 3})}};
  for (int code = 0; code <= static_cast<int>(DType::boolean); ++code) {
    const auto dtype = static_cast<DType>(code);
    tensors.push_back({std::string(name_of(dtype)), Tensor::from<int>({1, 0, 100}, {3, 1}).to(dtype)});
  }
  const TemporaryFolder folder;
  write_npz(folder.path() / "out.npz", tensors);
  const std::vector<NamedTensor> members = read_npz(map_file(folder.path() / "out.npz"));
  ASSERT_EQ(members.size(), tensors.size());
  for (size_t i = 0; i < members.size(); ++i) {
    const Tensor& original = tensors[i].tensor;
    EXPECT_EQ(members[i].name, tensors[i].name);
    EXPECT_EQ(members[i].tensor.dtype(), original.dtype() == DType::bfloat16 ? DType::float32 : original.dtype());
    EXPECT_EQ(members[i].tensor.shape(), original.shape());
    EXPECT_EQ(to_vector<double>(members[i].tensor), to_vector<double>(original));
    EXPECT_TRUE(is_aligned(members[i].tensor));
  }
}

TEST(Npz, AFailedWriteLeavesTheOldFile) {
  const TemporaryFolder folder;
  const auto path = folder.write("out.npz", "old");
  const std::vector<NamedTensor> tensors = {{"fine", Tensor()}, {std::string(70'000, 'n'), Tensor()}};
  EXPECT_THAT([&] { write_npz(path, tensors); }, fails_with("too long"));
  EXPECT_EQ(map_file(path).text(), "old");
}

TEST(Npz, RefusesCutsAndDamage) {
  const TemporaryFolder folder;
  write_npz(folder.path() / "out.npz", std::vector<NamedTensor>{{"x", Tensor::from<char>({'a', 'b', 'c'}, {3})}});
  const std::string stored(map_file(folder.path() / "out.npz").text());
  for (const std::string& file : {stored, std::string(kDeflated)}) {
    expect_every_cut_refused(file, read_npz);
    expect_damage_survived(file, read_npz);
  }
  const auto with = [&](size_t at, const std::string& bytes) {
    return [file = std::string(stored).replace(at, bytes.size(), bytes)] { read_npz(blob(file, "x.npz")); };
  };
  EXPECT_THAT(with(stored.find("abc"), "x"), fails_with("x.npz: x.npy", "checksum"));
  EXPECT_THAT(with(stored.find("PK\x01\x02") + 24, bytes_of<uint32_t>({uint32_t{1} << 31})), fails_with("too small"));
}

TEST(Npz, ReadsRealFiles) {
  SKIP_WITHOUT_TEST_DATA();
  EXPECT_EQ(to_vector<int>(read_npy(map_file(data_folder() / "npy/order_fortran_i32.npy"))),
            to_vector<int>(read_npy(map_file(data_folder() / "npy/order_c_i32.npy"))));
  const std::vector<NamedTensor> members = read_npz(map_file(data_folder() / "models/mnist/test_data_0.npz"));
  const auto label = std::ranges::find(members, "outputs", &NamedTensor::name);
  ASSERT_NE(label, members.end());
  EXPECT_THAT(to_vector<int>(label->tensor), ElementsAre(0, 0, 0, 0, 0, 1, 0, 0, 0, 0));
}

}  // namespace
}  // namespace nybble::test
