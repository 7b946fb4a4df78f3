#include "formats/hub.h"

#include <future>

#include "base/error.h"
#include "formats/mock_server.h"
#include "formats/model_source.h"
#include "formats/safetensors.h"
#include "formats/samples.h"
#include "formats/variable.h"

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
    if (request.path == "/api/models/o/n/revision/main") {
      std::string siblings = R"({"rfilename": "../outside.onnx"})";
      for (const auto& [path, content] : commits.at(head)) siblings += fmt::format(R"(, {{"rfilename": "{}"}})", path);
      return {.body = fmt::format(R"({{"siblings": [{}]}})", siblings)};
    }
    const std::string prefix = "/o/n/resolve/";
    if (!request.path.starts_with(prefix)) return {401, {{"X-Error-Code", "RepoNotFound"}}};
    const size_t slash = request.path.find('/', prefix.size());
    const std::string revision = request.path.substr(prefix.size(), slash - prefix.size());
    const std::string commit = revision == "main" || revision == "refs%2Fpr%2F1" ? head : revision;
    if (!commits.contains(commit)) return {404, {{"X-Error-Code", "RevisionNotFound"}}};
    const auto file = commits.at(commit).find(request.path.substr(slash + 1));
    if (file == commits.at(commit).end()) return {404, {{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", commit}}};
    Reply reply = content_reply(request, file->second);
    reply.headers.insert({{"X-Repo-Commit", commit}, {"ETag", "W/\"" + etag_of(file->second) + '"'}});
    return reply;
  }

  static ModelSource open(const std::string& name = "o/n", const DownloadProgress& progress = {}) {
    return open_model_source("hf:" + name, {.progress = progress});
  }
  static std::string weights() { return std::string(open().open_beside(kWeightsFile).value().text()); }
  static void fill_cache() {
    weights();
    open().open_config("config.json");
  }

  // The paths and ranges of the GET requests since the last look.
  std::vector<std::string> downloads() {
    std::vector<std::string> paths;
    for (Request& request : server.take_requests()) {
      if (request.method == "GET")
        paths.push_back(fs::path(request.path).filename().string() + request.headers["range"]);
    }
    return paths;
  }

  std::map<std::string, Files> commits = {
      {kOld, {{kWeightsFile, kWeights}, {"config.json", "{}"}, {"big.bin", "unused"}}}};
  std::string head = kOld;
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
}

TEST_F(Hub, DownloadsLazilyIntoTheStandardLayout) {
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
  EXPECT_FALSE(source.open_config("config.json"));
  EXPECT_THAT([&] { source.open_config("preprocessor_config.json"); },
              fails_with("not in the cache", "HF_HUB_OFFLINE"));
  home.write(cache / ".no_exist" / kOld / "preprocessor_config.json", "");
  EXPECT_FALSE(source.open_config("preprocessor_config.json"));
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Hub, AMirrorsBareNotFoundDoesNotMisleadOtherTools) {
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
  fs::last_write_time(cache / ".not_served" / kOld / "model.onnx",
                      fs::file_time_type::clock::now() - std::chrono::hours(2));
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
  std::vector<size_t> cuts = {0, 20, 10};
  tamper = [&](const Request& request, Reply reply) {
    if (request.method == "GET" && !cuts.empty()) {
      reply.cut_after = cuts.back();
      cuts.pop_back();
    }
    return reply;
  };
  EXPECT_THAT(weights, fails_with("hf:o/n: model.safetensors", "stopped after 30 bytes"));
  EXPECT_FALSE(fs::exists(weights_blob));
  EXPECT_THAT(downloads(), ElementsAre(kWeightsFile, "model.safetensorsbytes=10-", "model.safetensorsbytes=30-"));
  EXPECT_EQ(weights(), kWeights);
  EXPECT_THAT(downloads(), ElementsAre("model.safetensorsbytes=30-"));
}

TEST_F(Hub, StartsOverWhenTheRangeIsIgnored) {
  home.write(weights_blob.string() + ".incomplete", "stale");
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
    EXPECT_THAT(weights, fails_with(c.cause));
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

TEST_F(Hub, RestoresADeletedBlob) {
  fill_cache();
  fs::remove(weights_blob);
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
  EXPECT_TRUE(fs::is_empty(home.path()));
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

TEST_F(Hub, ChoosesAmongFiles) {
  commits[kOld] = {{"a.onnx", onnx_file("")}, {"q.gguf", "GGUF"}, {"q.pth", "x"}, {"config.json", "{}"}};
  EXPECT_EQ(open().file.text(), onnx_file(""));
  commits[kOld]["onnx/b%20%C3%A9.onnx"] = onnx_file(field(2, "b"));
  EXPECT_THAT([] { open(); }, fails_with("several models: a.onnx, onnx/b", "hf:o/n:a.onnx"));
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
      {Reply{403, {{"X-Error-Code", "GatedRepo"}}}, "gated"},
      {Reply{403}, "denies access"},
      {Reply{404}, "not found"},
      {Reply{429, {{"Retry-After", "42"}}}, "42 seconds"},
      {Reply{502}, "HTTP 502"},
      {Reply{307, {{"Location", "/again"}}}, "redirects without end"},
      {std::nullopt, "cannot reach"},
  };
  for (const auto& c : cases) {
    tamper = [&](const Request&, const Reply&) { return c.reply; };
    EXPECT_THAT([] { open(); }, fails_with("hf:o/n: ", c.cause));
  }
}

TEST_F(Hub, SaysWhenTheCacheCannotBeWritten) {
  home.write("hub", "a file in the folder's place");
  EXPECT_THAT(weights, fails_with("cannot write", "HF_HOME"));
}

}  // namespace
}  // namespace nybble::test
