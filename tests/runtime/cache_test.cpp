// Records, the folder's bound, and how a model's files are known again. tests/oracles/running/test_cache.py has whole
// models.
#include "runtime/cache.h"

#include <chrono>
#include <thread>

#include "formats/variable.h"
#include "runtime/cache_entry.h"
#include "runtime/cache_folder.h"
#include "runtime/small_llama.h"
#include "runtime/source_digest.h"
#include "support/files.h"

namespace nybble::test {
namespace {

using runtime::Cache;
using runtime::CacheFile;
using runtime::list_cache;
using runtime::SourceDigester;

class CacheTest : public testing::Test {
 protected:
  Cache open(CacheMode mode = CacheMode::automatic) const { return Cache({.cache = mode, .cache_dir = folder_}); }

  std::filesystem::path place(uint64_t key, CacheFile::Kind kind, size_t bytes, int minutes_ago) const {
    const auto path = root_.write(runtime::cache_file_path(folder_, {key}, kind), std::string(bytes, 'x'));
    last_write_time(path, last_write_time(path) - std::chrono::minutes(minutes_ago));
    return path;
  }

  TemporaryFolder root_;
  std::string folder_ = root_.path() / "new" / "cache";
};

TEST_F(CacheTest, KeepsRecordsAsTheModeAllows) {
  const std::string bytes("a\0b", 3);
  open(CacheMode::off).write_record("key", bytes);
  open(CacheMode::read_only).write_record("key", bytes);
  EXPECT_EQ(open().read_record("key"), std::nullopt);
  EXPECT_TRUE(is_empty(root_.path()));

  open().write_record("key", "earlier");
  open().write_record("key", bytes);
  open().write_record("empty", "");
  EXPECT_EQ(open(CacheMode::read_only).read_record("key"), bytes);
  EXPECT_EQ(open().read_record("empty"), "");
  EXPECT_EQ(open(CacheMode::off).read_record("key"), std::nullopt);
  EXPECT_EQ(Cache().read_record("key"), std::nullopt);
  EXPECT_EQ(list_cache(folder_).size(), 2);
}

TEST_F(CacheTest, ALargeModelsWeightsGoToItsEntryAsTheyArePacked) {
  constexpr int64_t kHeldBytes = 40'000;
  const SharedModel source = load_llama({.cache = CacheMode::off});
  const auto entry = [&] { return runtime::CacheEntry(open(), "key", source->backends(), 2, kHeldBytes); };
  const auto put_away_in = [&](runtime::CacheEntry& writing) {
    std::optional<CompiledModel> model = CompiledModel{source->program(), {}, source->decoder()};
    for (Tensor& weight : model->program.weights) weight = writing.put_away(weight);
    return model;
  };
  const auto expect_same_weights = [&](const std::optional<CompiledModel>& model) {
    const auto bytes_of = [](const Tensor& tensor) {
      return std::vector(tensor.data(), tensor.data() + tensor.byte_size());
    };
    EXPECT_TRUE(std::ranges::equal(model.value().program.weights, source->program().weights, {}, bytes_of, bytes_of));
  };

  std::optional<CompiledModel> model;
  {
    runtime::CacheEntry abandoned = entry();
    model = put_away_in(abandoned);
    EXPECT_GT(list_cache(folder_).at(0).bytes, runtime::held_bytes(source->program()) - kHeldBytes);
  }
  EXPECT_TRUE(list_cache(folder_).empty());
  expect_same_weights(model);

  runtime::CacheEntry written = entry();
  model = put_away_in(written);
  written.write(model, {"the model", "its options"});
  expect_same_weights(model);
  expect_same_weights(entry().read());
  EXPECT_EQ(runtime::read_entry_label(written.path()).value().options, "its options");
  EXPECT_EQ(file_size(written.path()), written.bytes());

  model.reset();
  resize_file(written.path(), written.bytes() / 2);
  EXPECT_FALSE(entry().read());
}

TEST_F(CacheTest, ForgetsARecordThatIsCutChangedOrAnothers) {
  const Cache cache = open();
  cache.write_record("key", "some bytes");
  const std::filesystem::path path = list_cache(folder_).at(0).path;
  const std::string content(map_file(path).text());
  for (size_t place = 0; place < content.size(); ++place) {
    root_.write(path, content.substr(0, place));
    EXPECT_EQ(cache.read_record("key"), std::nullopt);
    root_.write(path, std::string(content).replace(place, 1, "?"));
    EXPECT_EQ(cache.read_record("key"), std::nullopt);
  }
  root_.write(runtime::cache_file_path(folder_, Cache::full_key("other"), CacheFile::Kind::record), content);
  EXPECT_EQ(cache.read_record("other"), std::nullopt);
}

TEST_F(CacheTest, ARecordIsWholeWhileOthersWriteAndClear) {
  const Cache cache = open();
  const auto write_and_read = [&](char letter) {
    for (int round = 0; round < 50; ++round) {
      cache.write_record("key", std::string(10000, letter));
      const std::string read = cache.read_record("key").value_or(std::string(10000, '-'));
      EXPECT_EQ(read, std::string(10000, read[0]));
      if (round % 10 == 0) runtime::clear_cache(folder_);
    }
  };
  std::thread other(write_and_read, 'a');
  write_and_read('b');
  other.join();
  EXPECT_LE(list_cache(folder_).size(), 1);
}

TEST_F(CacheTest, RecordsKeepToTheBound) {
  const Variable size("NYBBLE_CACHE_SIZE", "1K");
  const Cache cache = open();
  for (int key = 0; key < 20; ++key) cache.write_record(std::to_string(key), std::string(200, 'x'));
  cache.write_record("large", std::string(1000, 'x'));
  EXPECT_EQ(list_cache(folder_).size(), 4);
  EXPECT_TRUE(cache.read_record("19"));
  EXPECT_FALSE(cache.read_record("large"));
}

TEST_F(CacheTest, TrimsAbandonedFilesThenOldModelsThenRecords) {
  const auto record = place(1, CacheFile::Kind::record, 10, 9);
  const auto older = place(2, CacheFile::Kind::model, 100, 5);
  const auto newer = place(3, CacheFile::Kind::model, 100, 4);
  const auto abandoned = place(4, CacheFile::Kind::temporary, 100, 0);
  const runtime::NewCacheFile unfinished(runtime::cache_file_path(folder_, {5}, CacheFile::Kind::model), 50);
  EXPECT_EQ(runtime::trim_cache(folder_, 1000), 260);
  EXPECT_FALSE(exists(abandoned));

  open().note_use(older);
  EXPECT_EQ(runtime::trim_cache(folder_, 259), 160);
  EXPECT_TRUE(exists(older) && exists(record) && !exists(newer));
  EXPECT_EQ(runtime::trim_cache(folder_, 0), 50);
  EXPECT_TRUE(runtime::clear_cache(folder_).empty());
  EXPECT_TRUE(exists(unfinished.temporary_path()));
}

TEST(FileStamps, AreNotTrustedWithinATickOfAWrite) {
  constexpr int64_t kSecond = 1'000'000'000;
  const int64_t now = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count() | 1;
  const auto written_at = [](int64_t time, int64_t size = 0) { return FileStamp{1, 1, size, time, time}; };
  EXPECT_TRUE(written_at(now - kSecond).is_settled());
  EXPECT_FALSE(written_at(now + kSecond / 50).is_settled());
  EXPECT_FALSE(written_at(now / kSecond * kSecond).is_settled());
  EXPECT_FALSE(written_at(now - kSecond, int64_t{10} << 30).is_settled());
  EXPECT_FALSE(written_at(0).is_settled());
}

// A model of one file, whose import also asks for "weights" and "absent".
class SourceDigestTest : public CacheTest {
 protected:
  static constexpr size_t kLarge = 300'000;

  SourceDigestTest() {
    root_.write("model", "graph");
    root_.write("weights", std::string(kLarge, 'a'));
  }

  ModelSource source() const {
    const FileOpener open_file = folder_opener(root_.path());
    return {.name = "model", .file = *open_file("model"), .open_beside = open_file, .open_config = open_file};
  }

  static Digest import(SourceDigester& digester) {
    const ModelSource watched = digester.watched_source();
    watched.open_beside("weights");
    watched.open_config("absent");
    return digester.remember();
  }

  Digest import() const {
    const ModelSource files = source();
    SourceDigester digester(files, cache_, 2);
    return import(digester);
  }

  std::optional<Digest> recall() const { return SourceDigester(source(), cache_, 1).recall(); }

  void change_in_place() const {
    std::fstream(root_.path() / "weights", std::ios::in | std::ios::out).seekp(kLarge - 1).put('b');
  }

  void wait_until_settled() const {
    while (!FileStamp::of(root_.path() / "weights")->is_settled())
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }

  Cache cache_ = open();
};

TEST_F(SourceDigestTest, FollowsEachFileThatWasOpenedOrMissed) {
  EXPECT_EQ(recall(), std::nullopt);
  const Digest digest = import();
  EXPECT_EQ(recall(), digest);
  root_.write("unread", "");
  EXPECT_EQ(recall(), digest);

  std::vector<Digest> earlier = {digest};
  for (const char* name : {"absent", "weights", "model"}) {
    root_.write(name, "");
    EXPECT_EQ(recall(), std::nullopt) << name;
    EXPECT_THAT(earlier, testing::Not(testing::Contains(import())));
    earlier.push_back(import());
  }
}

TEST_F(SourceDigestTest, SeesAChangeThatKeepsTheSizeAndTheModificationTime) {
  wait_until_settled();
  const auto modified = last_write_time(root_.path() / "weights");
  const Digest digest = import();
  EXPECT_EQ(list_cache(folder_).size(), 2);  // The list of files, and the stamp.
  change_in_place();
  last_write_time(root_.path() / "weights", modified);
  wait_until_settled();
  EXPECT_EQ(recall(), std::nullopt);
  EXPECT_NE(import(), digest);
}

TEST_F(SourceDigestTest, SeesAChangeDuringTheLoad) {
  for (const bool is_settled : {false, true}) {
    root_.write("weights", std::string(kLarge, 'a'));
    if (is_settled) wait_until_settled();
    const ModelSource files = source();
    SourceDigester digester(files, cache_, 1);
    import(digester);
    EXPECT_TRUE(digester.is_unchanged());
    change_in_place();
    EXPECT_FALSE(digester.is_unchanged());
    root_.write("weights", "");
    EXPECT_FALSE(digester.is_unchanged());
  }
}

}  // namespace
}  // namespace nybble::test
