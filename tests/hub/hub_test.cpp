#include "hub/repository.h"

#include <fcntl.h>
#include <sys/file.h>

#include <future>

#include "base/cancellation.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "formats/model_source.h"
#include "formats/safetensors.h"
#include "formats/samples.h"
#include "formats/variable.h"
#include "hub/checksum.h"
#include "hub/mock_server.h"
#include "hub/model_name.h"

namespace nybble::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;
using Files = std::map<std::string, std::string>;

const std::string kOld(40, 'a');
const std::string kNew(40, 'b');
const std::string kWeights = safetensors_file("w", 1);

std::string etag_of(const std::string& content) { return std::to_string(std::hash<std::string>()(content)); }

bool is_listing(const Request& request) { return request.path.starts_with("/api/models/o/n/revision/"); }

Reply content_reply(const Request& request, const std::string& content) {
  if (!request.headers.contains("range")) return {.body = content};
  const size_t start = std::stoul(request.headers.at("range").substr(std::string_view("bytes=").size()));
  return {206,
          {{"Content-Range", fmt::format("bytes {}-{}/{}", start, content.size() - 1, content.size())}},
          content.substr(start)};
}

// Serves the repository "o/n". A test changes `commits`, or rewrites the replies with `tamper`.
class Hub : public testing::Test {
 protected:
  Reply answer(const Request& request) const {
    if (is_listing(request)) {
      if (!serves_listing) return {404};
      std::string siblings = R"({"rfilename": "../outside.onnx"})";
      for (const auto& [path, content] : commits.at(head)) siblings += fmt::format(R"(, {{"rfilename": "{}"}})", path);
      return {.body = fmt::format(R"({{"sha": "{}", "siblings": [{}]}})", head, siblings)};
    }
    const std::string prefix = "/o/n/resolve/";
    if (!request.path.starts_with(prefix)) return {401, {{"X-Error-Code", "RepoNotFound"}}};
    const size_t slash = request.path.find('/', prefix.size());
    const std::string revision = request.path.substr(prefix.size(), slash - prefix.size());
    const std::string commit = revision == "main" || revision == "refs%2Fpr%2F1" ? head : revision;
    if (!commits.contains(commit)) return {404, {{"X-Error-Code", "RevisionNotFound"}}};
    const std::string path = request.path.substr(slash + 1);
    const auto file = commits.at(commit).find(path == "onnx/b%20%C3%A9.onnx" ? "onnx/b é.onnx" : path);
    if (file == commits.at(commit).end()) return {404, {{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", commit}}};
    Reply reply = content_reply(request, file->second);
    reply.headers.insert({{"X-Repo-Commit", commit}, {"ETag", "W/\"" + etag_of(file->second) + '"'}});
    return reply;
  }

  static ModelSource open(const std::string& name = "o/n", const DownloadProgress& progress = {}) {
    return open_model_source("hf:" + name, {.progress = progress});
  }
  static std::string weights() { return std::string(open().open_beside(kWeightsFile).value().text()); }
  // Like the command's, but it does not wait between tries unless the server asks.
  static std::optional<Blob> fetch(const std::string& path) {
    HubSettings settings = HubSettings::from_environment();
    settings.first_retry_wait = {};
    return HubRepository({"o/n"}, settings, {}).open(path);
  }
  static std::string fetch_weights() { return std::string(fetch(kWeightsFile).value().text()); }
  // As another program leaves them.
  void cache_by_hand(const std::vector<std::string>& paths) {
    home.write(cache / "refs/main", kOld);
    for (const std::string& path : paths)
      home.write(cache / "snapshots" / kOld / path, path == kWeightsFile ? kWeights : "{}");
  }
  static void fill_cache() {
    weights();
    open().open_config("config.json");
  }

  // The paths and ranges of the GET requests since the last look.
  std::vector<std::string> downloads() {
    std::vector<std::string> paths;
    for (Request& request : server.take_requests()) {
      if (request.method == "GET" && !is_listing(request))
        paths.push_back(fs::path(request.path).filename().string() + request.headers["range"]);
    }
    return paths;
  }

  std::map<std::string, Files> commits = {
      {kOld, {{kWeightsFile, kWeights}, {"config.json", "{}"}, {"big.bin", "unused"}}}};
  std::string head = kOld;
  bool serves_listing = true;
  std::function<std::optional<Reply>(const Request&, Reply)> tamper;
  MockServer server{
      [this](const Request& request) { return tamper ? tamper(request, answer(request)) : answer(request); }};
  TemporaryFolder home;
  const fs::path cache = home.path() / "hub/models--o--n";
  const fs::path weights_blob = cache / "blobs" / etag_of(kWeights);
  Variable variables[11] = {{"HF_ENDPOINT", server.url() + "/"},
                            {"HF_HOME", home.path()},
                            {"no_proxy", "*"},
                            {"HF_HUB_CACHE", ""},
                            {"HUGGINGFACE_HUB_CACHE", ""},
                            {"HF_TOKEN", ""},
                            {"HUGGING_FACE_HUB_TOKEN", ""},
                            {"HF_TOKEN_PATH", ""},
                            {"HF_HUB_DISABLE_IMPLICIT_TOKEN", ""},
                            {"HF_HUB_OFFLINE", ""},
                            {"TRANSFORMERS_OFFLINE", ""}};
};

TEST(HubName, Parses) {
  const HubName name = HubName::parse("Owner/name-1.5@refs/pr/1:onnx/a@b.onnx").value();
  EXPECT_EQ(name.repository, "Owner/name-1.5");
  EXPECT_EQ(name.revision, "refs/pr/1");
  EXPECT_EQ(name.file, "onnx/a@b.onnx");
  for (const char* text : {"", "a/", "/a", "a/b/c", "../b", "a--b/c", "a/b@", "a/b@../x", "a/b:", "a/b:/x", "a b/c"}) {
    EXPECT_FALSE(HubName::parse(text)) << text;
  }
}

TEST(HubName, ParsesTheHubsOwnSpellings) {
  const std::pair<const char*, const char*> cases[] = {
      {"hf:o/n:Q8_0", "o/n main Q8_0"},
      {"hf://o/n", "o/n main "},
      {"hf://o/n:Q8_0", "o/n main Q8_0"},
      {"hf://models/o/n/onnx/a@b.onnx", "o/n main onnx/a@b.onnx"},
      {"hf://o/n@v1/a.gguf", "o/n v1 a.gguf"},
      {"hf://o/n@refs/pr/3/a.gguf", "o/n refs/pr/3 a.gguf"},
      {"hf://gpt2@my%2Fbranch/onnx/a.onnx", "gpt2 my/branch onnx/a.onnx"},
      {"hf.co/o/n:Q4_K_M", "o/n main Q4_K_M"},
      {"hf.co/o/n:latest", "o/n main "},
      {"https://huggingface.co/o/n/", "o/n main "},
      {"https://huggingface.co/o/n/tree/v1", "o/n v1 "},
      {"huggingface.co/o/n/blob/refs%2Fpr%2F3/a%20b.gguf", "o/n refs/pr/3 a b.gguf"},
      {"https://hf.co/o/n/resolve/main/a.gguf?download=true", "o/n main a.gguf"},
  };
  for (const auto& [text, parts] : cases) {
    EXPECT_TRUE(HubName::is_explicit(text)) << text;
    const HubName name = HubName::parse_explicit(text).value_or(HubName());
    EXPECT_EQ(fmt::format("{} {} {}", name.repository, name.revision, name.file), parts);
  }
  for (const char* text :
       {"hf://", "hf://datasets/o/n", "hf://o/n/../x", "hf.co/o/n/blob/main/%2E%2E/x", "hf.co/o/n/x"})
    EXPECT_FALSE(HubName::parse_explicit(text)) << text;
  EXPECT_FALSE(HubName::is_explicit("hf.com/o/n"));
}

// By sha256sum and git hash-object.
const std::string kSha256OfAbc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const std::string kGitHashOfAbc = "f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f";

TEST(HubChecksum, CoversAFileOfSeveralPieces) {
  std::string content(5'000'000, 'a');
  const Blob file = {"file", std::as_bytes(std::span(content))};
  const char* const sha256 = "7f4a285193573e707fcb6398222c00f044745cd2930e41d28d30da87d6ca183f";
  EXPECT_TRUE(matches_etag(file, sha256));
  content.back() = 'b';
  EXPECT_FALSE(matches_etag(file, sha256));
}

TEST(HubRetries, HeedTheServersHeaders) {
  const auto wait = [](const char* name, const char* value) {
    return requested_wait({.headers = {{name, value}}}).value_or(std::chrono::seconds(-1)).count();
  };
  EXPECT_EQ(wait("retry-after", "7"), 7);
  EXPECT_EQ(wait("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"), 0);
  EXPECT_EQ(wait("retry-after", "soon"), -1);
  EXPECT_EQ(wait("ratelimit", R"("resolvers";r=0;t=55)"), 56);
  EXPECT_EQ(wait("ratelimit", R"("resolvers";r=9;t=55)"), -1);
}

TEST_F(Hub, ReadsTheStandardVariables) {
  home.write("token", "from-file\r\n");
  EXPECT_EQ(HubSettings::from_environment().token, "from-file");
  const Variable set[] = {{"HF_TOKEN", "from-variable"},   {"HF_HOME", ""},           {"HOME", "/h"},
                          {"XDG_CACHE_HOME", "~/x"},       {"HF_HUB_OFFLINE", "Yes"}, {"HF_HUB_DOWNLOAD_TIMEOUT", "30"},
                          {"REQUESTS_CA_BUNDLE", "ca.pem"}};
  const HubSettings settings = HubSettings::from_environment();
  EXPECT_EQ(settings.token, "from-variable");
  EXPECT_EQ(settings.cache, "/h/x/huggingface/hub");
  EXPECT_TRUE(settings.offline);
  EXPECT_EQ(settings.download_timeout.count(), 30);
  EXPECT_EQ(settings.ca_file, "ca.pem");
  const Variable moved("HF_HUB_CACHE", "/elsewhere");
  EXPECT_EQ(HubSettings::from_environment().cache, "/elsewhere");
  const Variable with_variables("HF_HUB_CACHE", "$HOME/a${HOME}b/$NO_SUCH_VARIABLE/$");
  EXPECT_EQ(HubSettings::from_environment().cache, "/h/a/hb/$NO_SUCH_VARIABLE/$");
}

TEST_F(Hub, DownloadsLazilyIntoTheStandardLayout) {
  serves_listing = false;
  std::vector<uint64_t> finished;
  const ModelSource source = open("o/n", [&](std::string_view, uint64_t done, uint64_t total) {
    if (done == total) finished.push_back(total);
  });
  EXPECT_THAT(downloads(), IsEmpty());
  EXPECT_TRUE(read_checkpoint(source.open_beside).contains("w"));
  EXPECT_FALSE(source.open_config("preprocessor_config.json"));
  EXPECT_THAT(downloads(), ElementsAre(kWeightsFile));
  EXPECT_THAT(finished, ElementsAre(kWeights.size()));
  EXPECT_EQ(map_file(cache / "refs/main").text(), kOld);
  EXPECT_EQ(fs::read_symlink(cache / "snapshots" / kOld / kWeightsFile), "../../blobs/" + etag_of(kWeights));
  EXPECT_TRUE(fs::exists(cache / ".no_exist" / kOld / "preprocessor_config.json"));
}

TEST_F(Hub, ACachedModelCostsOneRequestAndAtACommitNone) {
  fill_cache();
  server.take_requests();
  EXPECT_EQ(weights(), kWeights);
  EXPECT_EQ(server.take_requests().size(), 1);
  EXPECT_TRUE(open("o/n@" + kOld).open_beside(kWeightsFile));
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Hub, OfflineUsesWhatOtherToolsCached) {
  const Variable offline("HF_HUB_OFFLINE", "1");
  EXPECT_THAT([] { open(); }, fails_with("hf:o/n", "not in the cache", "HF_HUB_OFFLINE"));
  home.write(cache / "refs/main", kOld);
  home.write(cache / "snapshots" / kOld / "export/net.onnx", onnx_file(""));
  const ModelSource source = open();
  EXPECT_EQ(source.file.text(), onnx_file(""));
  EXPECT_THAT([&] { source.open_config("preprocessor_config.json"); },
              fails_with("preprocessor_config.json", "not in the cache", "HF_HUB_OFFLINE"));
  home.write(cache / ".no_exist" / kOld / "preprocessor_config.json", "");
  EXPECT_FALSE(source.open_config("preprocessor_config.json"));
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Hub, OfflineAFileIsAbsentOnlyOnEvidence) {
  const Variable offline("HF_HUB_OFFLINE", "1");
  cache_by_hand({kWeightsFile, "config.json", "tokenizer_config.json"});
  for (const char* path : {"added_tokens.json", "chat_template.jinja", "adapter_config.json"})
    EXPECT_FALSE(fetch(path));
  for (const char* path : {"generation_config.json", "modules.json", "sentence_bert_config.json"})
    EXPECT_THAT([&] { fetch(path); }, fails_with(path, "HF_HUB_OFFLINE"));

  cache_by_hand({"generation_config.json"});
  EXPECT_FALSE(fetch("sentence_bert_config.json"));
  cache_by_hand({".gitattributes"});
  EXPECT_FALSE(fetch("preprocessor_config.json"));
  home.write(cache / "trees" / (kOld + ".json"), R"({"format_version": 1, "files": {"added_tokens.json": {}}})");
  EXPECT_FALSE(fetch("modules.json"));
  EXPECT_THAT([] { fetch("added_tokens.json"); }, fails_with("added_tokens.json", "HF_HUB_OFFLINE"));
}

TEST_F(Hub, OfflineOurOwnDownloadsAreNoEvidence) {
  commits[kOld].insert({{"tokenizer_config.json", "{}"}, {"chat_template.jinja", "{{ x }}"}});
  for (const bool lists : {false, true}) {
    serves_listing = lists;
    fs::remove_all(cache);
    fetch("tokenizer_config.json");
    const Variable offline("HF_HUB_OFFLINE", "1");
    EXPECT_THAT([] { fetch("chat_template.jinja"); }, fails_with("chat_template.jinja", "HF_HUB_OFFLINE"));
  }
}

TEST_F(Hub, OneListingAnswersForEveryAbsentFile) {
  const ModelSource source = open();
  for (const char* path : {"a.json", "b.json", "c.json"}) EXPECT_FALSE(source.open_config(path));
  EXPECT_EQ(server.take_requests().size(), 3) << "the weights, the listing and config.json";
  source.open_beside(kWeightsFile);
  const Variable offline("HF_HUB_OFFLINE", "1");
  EXPECT_FALSE(fetch("generation_config.json"));
}

TEST_F(Hub, OnlyNotFoundMeansAbsent) {
  commits[kOld]["modules.json"] = "[]";
  fill_cache();
  const std::optional<Reply> failures[] = {std::nullopt, Reply{401}, Reply{403}, Reply{429}, Reply{503}};
  for (const bool fails_for_all : {false, true}) {
    for (const auto& failure : failures) {
      tamper = [&](const Request& request, const Reply& reply) {
        return fails_for_all || request.path.ends_with("modules.json") ? failure : reply;
      };
      EXPECT_THAT([] { fetch("modules.json"); }, fails_with("modules.json"));
    }
  }
  tamper = nullptr;
  EXPECT_TRUE(fetch("modules.json"));
}

TEST_F(Hub, TriesSixTimesUnlessTheFailureWouldLast) {
  for (const auto& [status, tries] : {std::pair(503, 6), std::pair(429, 6), std::pair(403, 1)}) {
    tamper = [status = status](const Request&, const Reply&) { return Reply{status}; };
    EXPECT_THAT(fetch_weights, fails_with(std::to_string(status)));
    EXPECT_EQ(server.take_requests().size(), tries);
  }
  int count = 0;
  tamper = [&](const Request&, const Reply& reply) {
    return ++count % 3 == 0 ? reply : Reply{429, {{"Retry-After", "0"}}};
  };
  EXPECT_EQ(weights(), kWeights);
}

TEST_F(Hub, AnInterruptionEndsAWait) {
  const auto should_stop = [&] { return true; };
  const auto interrupted = [&] {
    const Interruption interruption(should_stop);
    weights();
  };
  const fs::path lock = home.write(fs::path("hub/.locks/models--o--n") / (etag_of(kWeights) + ".lock"), "");
  const Descriptor held(open_descriptor(lock, O_RDWR));
  ASSERT_EQ(flock(held.get(), LOCK_EX), 0);
  EXPECT_THROW(interrupted(), Interruption::Stop);
  tamper = [](const Request&, const Reply&) { return Reply{429, {{"Retry-After", "300"}}}; };
  EXPECT_THROW(interrupted(), Interruption::Stop);
}

TEST_F(Hub, KeepsOnlyBytesThatMatchTheirHash) {
  for (const std::string& etag : {kSha256OfAbc, kGitHashOfAbc}) {
    fs::remove_all(cache);
    tamper = [&](const Request&, Reply reply) {
      reply.headers["ETag"] = etag;
      return reply;
    };
    commits[kOld][kWeightsFile] = "abd";
    EXPECT_THAT(weights, fails_with(kWeightsFile, "checksum"));
    EXPECT_TRUE(fs::is_empty(cache / "blobs"));

    commits[kOld][kWeightsFile] = "abc";
    home.write(cache / "blobs" / (etag + ".nybble.incomplete"), "x");
    downloads();
    EXPECT_EQ(weights(), "abc");
    EXPECT_THAT(downloads(), ElementsAre("model.safetensorsbytes=1-", kWeightsFile));
  }
}

TEST_F(Hub, LeavesAnotherProgramsPartialFileAlone) {
  const fs::path foreign = home.write(weights_blob.string() + ".incomplete", "holes");
  EXPECT_EQ(weights(), kWeights);
  EXPECT_EQ(map_file(foreign).text(), "holes");
}

TEST_F(Hub, AMirrorsBareNotFoundDoesNotMisleadOtherTools) {
  serves_listing = false;
  tamper = [](const Request&, const Reply& reply) { return reply.status == 404 ? Reply{404} : reply; };
  fill_cache();
  EXPECT_FALSE(open().open_config("preprocessor_config.json"));
  EXPECT_FALSE(fs::exists(cache / ".no_exist"));
  const Variable offline("HF_HUB_OFFLINE", "true");
  EXPECT_FALSE(open().open_config("preprocessor_config.json"));
}

TEST_F(Hub, AMirrorsBareNotFoundIsRememberedForAWhile) {
  tamper = [](const Request&, const Reply& reply) { return reply.status == 404 ? Reply{404} : reply; };
  commits[kOld] = {{"onnx/model.onnx", onnx_file("")}};
  open();
  server.take_requests();
  open();
  EXPECT_EQ(server.take_requests().size(), 1);
  commits[kOld]["model.onnx"] = onnx_file(field(2, "added"));
  for (const fs::path& record : {cache / ".not_served" / kOld / "model.onnx", cache / ".listed" / kOld})
    fs::last_write_time(record, fs::file_time_type::clock::now() - std::chrono::hours(2));
  EXPECT_EQ(open().file.text(), onnx_file(field(2, "added")));
}

TEST_F(Hub, TheCacheServesWhenTheHubDoesNot) {
  fill_cache();
  const Variable patient("HF_HUB_ETAG_TIMEOUT", "600");
  const std::optional<Reply> failures[] = {
      std::nullopt, Reply{503}, Reply{429}, Reply{401}, Reply{404}, Reply{.body = "<html>"}, Reply{.hangs = true}};
  for (const auto& failure : failures) {
    server.take_requests();
    tamper = [&](const Request&, const Reply&) { return failure; };
    const auto start = std::chrono::steady_clock::now();
    EXPECT_EQ(weights(), kWeights);
    EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(30));
    EXPECT_EQ(server.take_requests().size(), 1);
  }
}

TEST_F(Hub, NeverMixesCommits) {
  fill_cache();
  const ModelSource before = open();
  commits[kNew] = {{kWeightsFile, "newer"}, {"config.json", "{}"}, {"big.bin", "newer"}};
  head = kNew;
  EXPECT_EQ(before.open_beside("big.bin").value().text(), "unused");
  downloads();

  EXPECT_TRUE(open().open_config("config.json"));
  EXPECT_THAT(downloads(), IsEmpty()) << "the commits share that blob";
  EXPECT_EQ(map_file(cache / "refs/main").text(), kOld) << "only the old commit would work offline";
  EXPECT_EQ(weights(), "newer");
  EXPECT_EQ(map_file(cache / "refs/main").text(), kNew);
}

TEST_F(Hub, ResumesWithinARunAndAcrossRuns) {
  std::vector<size_t> cuts = {0, 0, 0, 0, 0, 0, 20, 10};
  tamper = [&](const Request& request, Reply reply) {
    if (request.method == "GET" && !is_listing(request) && !cuts.empty()) {
      reply.cut_after = cuts.back();
      cuts.pop_back();
    }
    return reply;
  };
  EXPECT_THAT(fetch_weights, fails_with("model.safetensors", "stopped after 30 bytes"));
  EXPECT_FALSE(fs::exists(weights_blob));
  std::vector<std::string> tries = {kWeightsFile, "model.safetensorsbytes=10-"};
  tries.resize(8, "model.safetensorsbytes=30-");
  EXPECT_EQ(downloads(), tries);
  EXPECT_EQ(weights(), kWeights);
  EXPECT_THAT(downloads(), ElementsAre("model.safetensorsbytes=30-"));
}

TEST_F(Hub, StartsOverWhenTheRangeIsIgnored) {
  home.write(weights_blob.string() + ".nybble.incomplete", "stale");
  tamper = [&](Request request, const Reply&) {
    request.headers.erase("range");
    return answer(request);
  };
  EXPECT_EQ(weights(), kWeights);
}

TEST_F(Hub, NeverKeepsABodyOfTheWrongSize) {
  const struct {
    Reply reply;
    const char* cause;
  } cases[] = {{{.body = "short"}, "stopped"},
               {{.body = "short", .states_length = false}, "stopped"},
               {{.body = kWeights + "!"}, "more than"}};
  for (const auto& c : cases) {
    tamper = [&](const Request& request, const Reply& reply) { return request.method == "GET" ? c.reply : reply; };
    EXPECT_THAT(fetch_weights, fails_with(c.cause));
    EXPECT_FALSE(fs::exists(weights_blob));
  }
}

TEST_F(Hub, ProgressMayCancel) {
  commits[kOld][kWeightsFile] = std::string(100'000, 'w');
  const ModelSource source = open("o/n", [](std::string_view, uint64_t, uint64_t) { throw std::range_error("stop"); });
  EXPECT_THROW(source.open_beside(kWeightsFile), std::range_error);
  EXPECT_EQ(weights(), commits[kOld][kWeightsFile]);
}

TEST_F(Hub, ConcurrentLoadsDownloadOnce) {
  commits[kOld][kWeightsFile] = std::string(1'000'000, 'w');
  std::vector<std::future<std::string>> loads(4);
  for (auto& load : loads) load = std::async(std::launch::async, weights);
  for (auto& load : loads) EXPECT_TRUE(load.get() == commits[kOld][kWeightsFile]);
  EXPECT_THAT(downloads(), ElementsAre(kWeightsFile));
}

TEST_F(Hub, RestoresADeletedOrCutBlob) {
  fill_cache();
  fs::remove(weights_blob);
  EXPECT_EQ(weights(), kWeights);
  fs::resize_file(weights_blob, 10);
  EXPECT_EQ(weights(), kWeights);
}

TEST_F(Hub, FollowsRedirectionsButKeepsTheTokenAtTheHub) {
  const Variable token("HF_TOKEN", "secret");
  MockServer store([](const Request& request) { return content_reply(request, kWeights); });
  tamper = [&](const Request& request, const Reply& reply) -> Reply {
    if (request.path == "/o/n/resolve/main/model.safetensors") return {307, {{"Location", "/renamed"}}};
    if (request.path != "/renamed") return reply;
    return {302,
            {{"Location", store.url() + "/file"},
             {"X-Repo-Commit", kOld},
             {"ETag", "of-the-redirection"},
             {"X-Linked-Etag", '"' + etag_of(kWeights) + '"'},
             {"X-Linked-Size", std::to_string(kWeights.size())}},
            "moved"};
  };
  EXPECT_EQ(weights(), kWeights);
  EXPECT_TRUE(fs::exists(weights_blob));
  for (Request& request : server.take_requests()) EXPECT_EQ(request.headers["authorization"], "Bearer secret");
  const std::vector<Request> at_store = store.take_requests();
  ASSERT_EQ(at_store.size(), 1);
  EXPECT_FALSE(at_store[0].headers.contains("authorization"));
}

TEST_F(Hub, NamesFromTheServerStayInTheCache) {
  for (const char* header : {"ETag", "X-Repo-Commit"}) {
    tamper = [=](const Request&, Reply reply) {
      reply.headers[header] = "../../../outside";
      return reply;
    };
    EXPECT_THAT(weights, fails_with("no usable commit and etag"));
  }
  tamper = nullptr;
  EXPECT_THAT([] { open().open_beside("../outside"); }, fails_with("not inside"));
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(home.path()))
    EXPECT_TRUE(entry.is_directory() || entry.path() == cache / ".listed" / kOld) << entry;
}

TEST_F(Hub, ATagNamesAGgufFile) {
  commits[kOld] = {{"m-Q4_K_M.gguf", "GGUF m"}, {"m-Q4_K_S.gguf", "GGUF s"}, {"mmproj-Q4_K_M.gguf", "GGUF p"}};
  EXPECT_THAT([] { open(); }, fails_with("several models: m-Q4_K_M.gguf, m-Q4_K_S.gguf."));
  EXPECT_EQ(open("o/n:q4_k_m").file.text(), "GGUF m");
  EXPECT_THAT(downloads(), testing::Not(testing::Contains("m-Q4_K_S.gguf")));
  EXPECT_THAT([] { open("o/n:Q4_K"); }, fails_with("no file 'Q4_K'", "m-Q4_K_S.gguf"));
  EXPECT_THAT([] { open("o/n:m"); }, fails_with("several models have that tag"));
  const Variable offline("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(open("o/n:Q4_K_M").file.text(), "GGUF m");
}

TEST_F(Hub, SidecarsAndLongerTagsGiveWay) {
  const auto chosen = [&](const std::string& name, const std::vector<std::string>& paths) {
    fs::remove_all(cache);
    commits[kOld].clear();
    for (const std::string& path : paths) commits[kOld][path] = "GGUF " + path;
    return std::string(open(name).file.text().substr(5));
  };
  EXPECT_EQ(chosen("o/n", {"imatrix_x.gguf", "m.imatrix.gguf", "dflash-m.gguf", "m-MTP-Q8_0.gguf"}), "m-MTP-Q8_0.gguf");
  EXPECT_EQ(chosen("o/n:Q8_0", {"mtp-m-Q8_0.gguf", "m-eagle3-Q8_0.gguf", "m-Q8_0.gguf"}), "m-Q8_0.gguf");
  EXPECT_EQ(chosen("o/n:Q4_0", {"m-Q4_0-imatrix.gguf", "m-Q8_0.gguf"}), "m-Q4_0-imatrix.gguf");
  EXPECT_EQ(chosen("o/n:Q4_K_M", {"m-UD-Q4_K_M.gguf", "m.i1-Q4_K_M.gguf", "m-Q4_K_M.gguf"}), "m-Q4_K_M.gguf");
  EXPECT_EQ(chosen("o/n:ud-q4_k_m", {"m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf"}), "m-UD-Q4_K_M.gguf");
  EXPECT_EQ(chosen("o/n:Q4_K_M", {"m-UD-Q4_K_M.gguf", "m-Q8_0.gguf"}), "m-UD-Q4_K_M.gguf");
  EXPECT_THAT([&] { chosen("o/n:Q8_0", {"mtp-m-Q8_0.gguf", "m-F16.gguf"}); }, fails_with("no file 'Q8_0'"));
  EXPECT_THAT([&] { chosen("o/n:F16", {"m-F16.gguf", "m-chat-F16.gguf"}); },
              fails_with("several models have that tag"));
}

TEST_F(Hub, ChoosesAmongFiles) {
  commits[kOld] = {{"a.onnx", onnx_file("")}, {"q.gguf", "GGUF"}, {"q.pth", "x"}, {"config.json", "{}"}};
  EXPECT_EQ(open().file.text(), onnx_file(""));
  commits[head = kNew] = commits[kOld];
  commits[kNew]["onnx/b é.onnx"] = onnx_file(field(2, "b"));
  EXPECT_THAT([] { open(); }, fails_with("several models: a.onnx, onnx/b", "hf:o/n:a.onnx"));
  EXPECT_THAT([] { open_model_source("hf://o/n"); }, fails_with("as in hf:o/n:a.onnx"));
  const ModelSource named = open("o/n@refs/pr/1:onnx/b é.onnx");
  EXPECT_EQ(named.file.text(), onnx_file(field(2, "b")));
  EXPECT_TRUE(named.open_config("config.json"));
  EXPECT_TRUE(fs::exists(cache / "refs/refs/pr/1"));
  EXPECT_THAT([] { open("o/n:c.onnx"); }, fails_with("no file 'c.onnx'", "a.onnx"));
  downloads();
  EXPECT_THAT([] { open("o/n:q.pth"); }, fails_with("PyTorch"));
  EXPECT_THAT(downloads(), IsEmpty());
}

TEST_F(Hub, ExplainsRefusals) {
  EXPECT_THAT([] { open("o/typo"); }, fails_with("hf:o/typo", "not found", "HF_TOKEN"));
  EXPECT_THAT([] { open("o/n@v9"); }, fails_with("no such revision"));
  const struct {
    std::optional<Reply> reply;
    const char* cause;
  } cases[] = {
      {Reply{403, {{"X-Error-Code", "GatedRepo"}}}, "gated"},          {Reply{403}, "denies access"},
      {Reply{429, {{"Retry-After", "4200"}}}, "4200 seconds"},         {Reply{502}, "HTTP 502"},
      {Reply{307, {{"Location", "/again"}}}, "redirects without end"}, {std::nullopt, "cannot reach"},
  };
  for (const auto& c : cases) {
    tamper = [&](const Request&, const Reply&) { return c.reply; };
    EXPECT_THAT(fetch_weights, fails_with(c.cause));
  }
  tamper = [](const Request&, const Reply&) { return Reply{404}; };
  EXPECT_THAT([] { open(); }, fails_with("hf:o/n: ", "not found"));
}

TEST_F(Hub, SaysWhenTheCacheCannotBeWritten) {
  home.write("hub", "a file in the folder's place");
  EXPECT_THAT(weights, fails_with("cannot write", "HF_HOME"));
}

}  // namespace
}  // namespace nybble::test
