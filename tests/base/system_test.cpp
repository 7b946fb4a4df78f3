// Writing and mapping files, and counting cores and bytes.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/atomic_file.h"
#include "base/byte_count.h"
#include "base/cpu_count.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "base/memory.h"
#include "support/files.h"

namespace nybble::test {
namespace {

namespace fs = std::filesystem;

std::string content_of(const fs::path& path) { return std::string(map_file(path).text()); }

void write_atomically(const fs::path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

TEST(AtomicFile, ReplacesTheOldFileOnlyOnCommitAndKeepsItsPermissions) {
  const TemporaryFolder folder;
  const fs::path path = folder.write("out", "old");
  fs::permissions(path, fs::perms::owner_all);
  AtomicFile(path).write("abandoned");
  EXPECT_EQ(content_of(path), "old");
  write_atomically(path, "new");
  EXPECT_EQ(content_of(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(AtomicFile, FollowsALinkWhetherOrNotItsTargetExists) {
  const TemporaryFolder folder;
  fs::create_symlink("target", folder.path() / "link");
  for (const char* text : {"created", "replaced"}) {
    write_atomically(folder.path() / "link", text);
    ASSERT_TRUE(fs::is_symlink(folder.path() / "link"));
    EXPECT_EQ(content_of(folder.path() / "target"), text);
  }
}

TEST(AtomicFile, WritesIntoAPipe) {
  const TemporaryFolder folder;
  const fs::path pipe = folder.path() / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const int reader = open(pipe.c_str(), O_RDONLY | O_NONBLOCK);
  write_atomically(pipe, "abc");
  std::array<char, 8> received{};
  EXPECT_EQ(read(reader, received.data(), received.size()), 3);
  EXPECT_TRUE(fs::is_fifo(pipe));
  close(reader);
}

TEST(AtomicFile, ErrorsNameThePath) {
  const TemporaryFolder folder;
  fs::create_symlink("loop", folder.path() / "loop");
  for (const fs::path& path : {folder.path() / "missing/out", folder.path(), folder.path() / "loop"}) {
    EXPECT_THAT([&] { write_atomically(path, "x"); }, fails_with(path.string(), "cannot write"));
  }
}

TEST(MappedFile, HandlesEmptyAndMissingFilesAndFolders) {
  const TemporaryFolder folder;
  EXPECT_EQ(content_of(folder.write("empty", "")), "");
  EXPECT_THAT([&] { map_file(folder.path() / "absent"); }, fails_with("absent", "no such file"));
  EXPECT_THAT([&] { map_file(folder.path()); }, fails_with("folder"));
}

TEST(MappedFile, ReleasingPagesNeverChangesWhatIsRead) {
  constexpr size_t kSize = 1 << 19;
  const TemporaryFolder folder;
  const fs::path path = folder.write("weights", std::string(kSize, 'w'));
  const Blob file = map_file(path);
  release_mapped_pages(file.bytes.subspan(5000, 100'000));
  EXPECT_TRUE(file.text() == std::string(kSize, 'w'));

  // The system tends to give the next block the addresses of the mapping that has just gone.
  map_file(path);
  for (const size_t size : {kSize, kSize / 16}) {
    const auto memory = allocate(size);
    std::fill_n(memory.get(), size, std::byte{1});
    release_mapped_pages({memory.get(), size});
    EXPECT_EQ(std::count(memory.get(), memory.get() + size, std::byte{1}), size);
  }
}

class UsableCores : public testing::Test {
 protected:
  void write(const std::string& path, const std::string& line) const { root_.write(path, line + "\n"); }
  void describe_cpu(int cpu, const std::string& file, const std::string& line) const {
    write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/" + file, line);
  }

  int among(int count, int first = 0) const {
    std::vector<int> allowed(count);
    std::iota(allowed.begin(), allowed.end(), first);
    return usable_cores(root_.path(), allowed);
  }

 private:
  TemporaryFolder root_;
};

TEST_F(UsableCores, FollowTheAffinityMask) {
  EXPECT_EQ(among(64), 64);
  EXPECT_EQ(among(3, 40), 3);
  EXPECT_EQ(among(0), 1);
}

TEST_F(UsableCores, FollowTheTightestVersion2Quota) {
  write("proc/self/cgroup", "0::/pod/app");
  write("sys/fs/cgroup/pod/app/cpu.max", "max 100000");
  EXPECT_EQ(among(64), 64);
  write("sys/fs/cgroup/pod/cpu.max", "350000 100000");
  EXPECT_EQ(among(64), 3);
  EXPECT_EQ(among(2), 2);
  write("sys/fs/cgroup/cpu.max", "50000 100000");
  EXPECT_EQ(among(64), 1);
}

TEST_F(UsableCores, FollowAVersion1QuotaAtAContainersRoot) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(among(64), 64);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000");
  EXPECT_EQ(among(64), 3);
}

TEST_F(UsableCores, CountSiblingsOnceAndLeaveOutIntelsEfficiencyCores) {
  for (int cpu = 0; cpu < 4; ++cpu) describe_cpu(cpu, "topology/thread_siblings_list", cpu < 2 ? "0-1" : "2-3");
  EXPECT_EQ(among(12), 10);
  write("sys/devices/cpu_atom/cpus", "4-9,10,11");
  EXPECT_EQ(among(12), 2);
  EXPECT_EQ(among(8, 4), 8) << "only efficiency cores are allowed";
}

TEST_F(UsableCores, LeaveOutArmsLittleCores) {
  for (int cpu = 0; cpu < 8; ++cpu) describe_cpu(cpu, "cpu_capacity", cpu < 4 ? "325" : cpu < 7 ? "820" : "1024");
  EXPECT_EQ(among(8), 4);
  EXPECT_EQ(among(3), 3);
}

TEST(ByteCount, TakesDecimalAndBinaryUnits) {
  EXPECT_EQ(parse_bytes("123"), 123);
  EXPECT_EQ(parse_bytes("64M"), 64'000'000);
  EXPECT_EQ(parse_bytes("64Mi"), 64 << 20);
  EXPECT_EQ(parse_bytes("1.5GiB"), 3 << 29);
  EXPECT_EQ(parse_bytes("8.2kB"), 8'200);
  for (const char* bad : {"", "M", "-1", "1e3", "12X", "1Mx", "1 M", "nan", "inf", "99999999T"})
    EXPECT_EQ(parse_bytes(bad), std::nullopt) << bad;
}

TEST(Error, ANameOfAnyLengthLeavesRoomForTheFileAndTheRemedy) {
  std::string name;
  for (int i = 0; i < 100'000; ++i) name += "\u20ac";
  try {
    in_context("a.gguf", [&] { fail("the tensor '{}' is damaged. Download it again.", name); });
  } catch (const Error& error) {
    const std::string message = error.what();
    EXPECT_LT(message.size(), 4100);
    EXPECT_EQ(message, printable(message));
    EXPECT_THAT(message, testing::StartsWith("a.gguf: the tensor '\u20ac"));
    EXPECT_THAT(message, testing::EndsWith("\u20ac' is damaged. Download it again."));
  }
}

}  // namespace
}  // namespace nybble::test
