#include "server/server.h"

#include <algorithm>
#include <cmath>

#include "formats/text.h"
#include "generate/scheduler.h"
#include "server/access.h"
#include "server/form.h"
#include "server/http_server.h"
#include "server/model_pool.h"
#include "server/page_files.h"
#include "server/routes.h"

namespace nybble::server {
namespace {

constexpr std::pair<std::string_view, Route> kModelRoutes[] = {{"/v1/chat/completions", answer_chat_completions},
                                                               {"/v1/completions", answer_completions},
                                                               {"/v1/responses", answer_responses},
                                                               {"/v1/messages", answer_messages},
                                                               {"/v1/messages/count_tokens", count_message_tokens},
                                                               {"/v1/embeddings", answer_embeddings},
                                                               {"/v1/rerank", answer_rerank},
                                                               {"/v1/audio/transcriptions", answer_transcriptions},
                                                               {"/v1/audio/translations", answer_translations}};

// Parsing and tokenizing a large body takes seconds, so small ones have a thread of their own.
constexpr size_t kLargeBody = size_t{64} << 10;

Route model_route(std::string_view path) {
  const auto* const found = std::ranges::find(kModelRoutes, path, &std::pair<std::string_view, Route>::first);
  return found != std::end(kModelRoutes) ? found->second : nullptr;
}

std::optional<HttpResponse> page_file(const std::string& path) {
  const std::string name = path == "/" ? "page/index.html" : "page" + path;
  const auto found = std::ranges::find(page_files(), name, &PageFile::path);
  if (found == page_files().end()) return std::nullopt;
  const std::string_view type =
      name.ends_with(".js") ? "javascript" : std::string_view(name).substr(name.rfind('.') + 1);
  return HttpResponse{.body = std::string(found->text), .content_type = fmt::format("text/{}; charset=utf-8", type)};
}

JsonTree read_body(ApiRequest& request, bool is_form) {
  std::string text = std::exchange(request.body_text, {});
  if (!is_form) return read_json_tree(text, "the request's body");
  Form form = read_form(request.content_type, std::move(text));
  request.upload = std::move(form.file);
  return std::move(form.fields);
}

ServerOptions checked(ServerOptions options) {
  if (options.port < 0 || options.port > UINT16_MAX)
    fail("the port is {}, but must be from 0 to 65535. Correct it.", options.port);
  if (options.parallel < 1 || options.parallel > generate::Scheduler::kMostRunning)
    fail("--parallel is {}, but must be from 1 to {}. Correct it.", options.parallel,
         generate::Scheduler::kMostRunning);
  if (options.queue < 0 || !std::isfinite(options.timeout) || options.timeout <= 0 || options.timeout > 1e6)
    fail("--queue must be from 0 up, and --timeout above 0. Correct them.");
  return options;
}

// With the fields of both OpenAI's and Anthropic's.
JsonTree model_json(const ModelPool::Listing& model) {
  JsonTree json = {{"id", model.name},
                   {"object", "model"},
                   {"created", 0},
                   {"owned_by", "nybble"},
                   {"type", "model"},
                   {"display_name", model.name},
                   {"created_at", "1970-01-01T00:00:00Z"},
                   {"lifecycle", "active"},
                   {"loaded", model.is_loaded}};
  if (!model.task.empty()) json.update({{"task", model.task}, {"max_model_len", model.most_tokens}});
  return json;
}

}  // namespace

class Server::Site {
 public:
  Site(const std::vector<std::string>& models, ModelLoading loading, const ServerOptions& given)
      : options(checked(given)),
        access_(options),
        admission_(int64_t{options.parallel} + options.queue),
        http(options.host, options.port, options.timeout),
        pool(std::in_place, models, std::move(loading), options) {
    for (auto& reader : readers_)
      reader.emplace([](Readers::Jobs& jobs) {
        (*jobs.front())();
        jobs.pop_front();
      });
    http.start(
        {.screen = [this](const HttpRequest& request) { return screen(request); },
         .handle = [this](HttpRequest request, std::unique_ptr<Exchange> exchange) { admit(request, exchange); },
         .refusal = [](const HttpRequest& request, int status,
                       const std::string& message) { return ApiError(status, message).response(dialect_of(request)); },
         .on_response = [this](const HttpRequest& request, int status) { return on_response(request, status); }});
  }

  // Each part stops before those that it hands work to.
  ~Site() {
    http.close(true);
    http.join();
    {
      const std::scoped_lock lock(readers_mutex_);
      is_stopping_ = true;
    }
    for (auto& reader : readers_) reader.reset();
    pool.reset();
  }

  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;

  bool is_ready() const { return pool->is_ready(); }

  const ServerOptions options;

 private:
  using Readers = JobThread<std::function<void()>>;

  std::optional<HttpResponse> screen(const HttpRequest& request) const {
    try {
      const std::optional<HttpResponse> file = page_file(request.path);
      access_.check(request, file || request.path == "/health" || request.method == "OPTIONS");
      if (request.method == "OPTIONS") return HttpResponse{.content_type = "text/plain"};
      const bool takes_post = model_route(request.path) != nullptr;
      if (takes_post && request.method == "POST") return std::nullopt;
      HttpResponse response = takes_post ? HttpResponse() : file ? *file : describe(request.path);
      if (!takes_post && (request.method == "GET" || request.method == "HEAD")) return response;
      const char* const allowed = takes_post ? "POST" : "GET, HEAD";
      response = ApiError(405, fmt::format("this route takes only {}.", allowed)).response(dialect_of(request));
      response.headers.emplace_back("Allow", allowed);
      return response;
    } catch (const std::exception&) {
      return ApiError::current(500).response(dialect_of(request));
    }
  }

  HttpResponse describe(const std::string& path) const {
    constexpr std::string_view kModels = "/v1/models";
    if (path == "/health" && !is_ready()) throw ApiError(503, "the model is still loading.");
    if (path == "/health") return {200, R"({"status":"ok"})"};
    const std::vector<ModelPool::Listing> models = pool->list();
    if (path == "/metrics") {
      const int64_t loaded = std::ranges::count(models, true, &ModelPool::Listing::is_loaded);
      return {200, metrics_.text(admission_.answers(), loaded), "text/plain; version=0.0.4; charset=utf-8"};
    }
    if (path == kModels) {
      JsonTree list = {
          {"object", "list"}, {"has_more", false}, {"first_id", models.front().name}, {"last_id", models.back().name}};
      for (const ModelPool::Listing& model : models) list["data"].push_back(model_json(model));
      return {200, json_text(list)};
    }
    if (!path.starts_with("/v1/models/"))
      throw ApiError(404, "there is no such route. The APIs are under /v1.", "not_found");
    return {200, json_text(model_json(models[pool->index_of(percent_decoded(path.substr(kModels.size() + 1)))]))};
  }

  Headers on_response(const HttpRequest& request, int status) {
    metrics_.count_response(status);
    if (options.log_requests && options.on_log)
      options.on_log(printable(fmt::format("{:.10} {:.100} {}", request.method, request.path, status)));
    Headers headers = access_.cross_origin_headers(request);
    headers.insert(headers.end(), {{"Cache-Control", "no-store"},
                                   {"X-Content-Type-Options", "nosniff"},
                                   {"Content-Security-Policy",
                                    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
                                    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"}});
    return headers;
  }

  void admit(HttpRequest& http_request, std::unique_ptr<Exchange>& exchange) {
    const Route route = model_route(http_request.path);
    const bool has_form = takes_upload(http_request.path);
    const bool is_large = http_request.body.size() > kLargeBody;
    try {
      on_reader(is_large, std::make_shared<ApiRequest>(http_request, exchange, admission_, metrics_),
                [=, this](const RequestPointer& request) {
                  find_model(request, read_body(*request, has_form), route, is_large);
                });
    } catch (const ApiError& error) {
      exchange->respond(error.response(dialect_of(http_request)));
    }
  }

  // Whatever `work` throws refuses the request.
  void on_reader(bool is_large, RequestPointer given, std::function<void(const RequestPointer&)> given_work) {
    const std::scoped_lock lock(readers_mutex_);
    if (is_stopping_) return;
    readers_[is_large ? 1 : 0].value().submit(
        std::make_unique<std::function<void()>>([request = std::move(given), work = std::move(given_work)] {
          try {
            if (!request->exchange->is_abandoned()) work(request);
          } catch (const std::exception&) {
            request->refuse(ApiError::current(400));
          }
        }));
  }

  void find_model(const RequestPointer& request, JsonTree given, Route route, bool is_large) {
    const auto body = std::make_shared<const JsonTree>(std::move(given));
    const size_t index = pool->index_of(Field(*body, "").text_or("model", ""));
    pool->lend(index, request, [this, route, is_large, body](RequestPointer lent) {
      on_reader(is_large, std::move(lent), [route, body](const RequestPointer& ready) {
        const Field fields(*body, "");
        fields.find("model");
        route(ready, fields);
      });
    });
  }

  Access access_;
  Admission admission_;
  Metrics metrics_;
  std::mutex readers_mutex_;
  bool is_stopping_ = false;
  std::array<std::optional<Readers>, 2> readers_;

 public:
  HttpServer http;
  std::optional<ModelPool> pool;
};

Server::Server(const std::vector<std::string>& models, ModelLoading loading, const ServerOptions& options)
    : site_(std::make_unique<Site>(models, std::move(loading), options)) {}

Server::~Server() = default;

int Server::port() const { return site_->http.port(); }

std::string Server::url() const {
  const std::string& host = site_->options.host;
  return fmt::format("http://{}:{}", contains(host, ":") ? '[' + host + ']' : host, port());
}

void Server::wait_until_ready() { site_->pool->first_load().get(); }
bool Server::is_ready() const { return site_->is_ready(); }
void Server::drain() { site_->http.close(false); }
void Server::wait_until_drained() { site_->http.join(); }

}  // namespace nybble::server
