#include "generate/head_predictor.h"

#include <algorithm>
#include <numeric>

namespace nybble::generate {
namespace {

// A head's row has one layer of the model's dozens.
constexpr int64_t kHeadRowsPerRow = 8;

}  // namespace

HeadPredictor::HeadPredictor(std::shared_ptr<const runtime::Model> model)
    : model_(std::move(model)),
      runner_(model_->program(), model_->platform(), model_->threads(), &model_->program().companion(kHeadGraph)),
      logits_(runtime::decoder_of(*model_).vocabulary),
      hidden_(runtime::decoder_of(*model_).width) {}

int64_t HeadPredictor::unread(const DraftState& state, int64_t length) const {
  const HeadState& head = state.head;
  return (length - std::max(head.origin + head.settled, head.hidden.first())) / kHeadRowsPerRow;
}

std::span<float> HeadPredictor::predict(DraftState& state, std::span<const TokenId> text, int64_t guessed) {
  HeadState& head = state.head;
  const int64_t known = std::ssize(text) - guessed;
  if (head.hidden.first() > known - 2 || head.hidden.end() < known - 1) return {};
  const bool goes_on = head.origin + head.settled == known - 1 && head.rows < head.settled + guessed;
  if (!goes_on) catch_up(head, text.first(known));
  while (head.rows < head.settled + guessed) read(head, text.subspan(head.origin + head.rows + 1, 1), head.latest);
  return logits_;
}

void HeadPredictor::catch_up(HeadState& head, std::span<const TokenId> known) {
  const int64_t end = std::ssize(known) - 1;
  const bool has_gap = head.origin + head.settled < head.hidden.first() || head.origin >= end;
  if (has_gap || end - head.origin + kMostGuesses > kMostHeadPositions) {
    head.origin = std::max(head.hidden.first(), end - runtime::HiddenStates::kKept);
    head.settled = 0;
  }
  // The last row is read again if need be, for its logits.
  head.rows = std::min(head.settled, end - head.origin - 1);
  while (head.origin + head.rows < end) {
    const int64_t first = head.origin + head.rows;
    const int64_t count = std::min(end - first, model_->chunk());
    read(head, known.subspan(first + 1, count), head.hidden.between(first, first + count));
  }
  head.settled = head.rows;
}

void HeadPredictor::read(HeadState& head, std::span<const TokenId> tokens, std::span<const float> hidden) {
  const int64_t count = std::ssize(tokens);
  const auto end = static_cast<int32_t>(head.rows + count);
  KvCache& keys = head.keys ? *head.keys : head.keys.emplace(model_->make_kv_cache());
  model_->platform().make_way_for([&] { keys.prepare_for_companion(end); });
  const KvCache* const caches[] = {&keys};
  runner_.use_caches(caches);

  std::vector<int32_t> positions(count);
  std::iota(positions.begin(), positions.end(), head.rows);
  const int64_t width = std::ssize(hidden_);
  const NamedTensor inputs[] = {{"tokens", Tensor::borrow(DType::int32, {count}, tokens.data())},
                                {"positions", Tensor::from(positions, {count})},
                                {"sequences", Tensor::zeros(DType::int32, {count})},
                                {"lengths", Tensor::from(std::vector(count, end), {count})},
                                {"wanted", Tensor::from(std::vector{static_cast<int32_t>(count - 1)}, {1})},
                                {"previous", Tensor::borrow(DType::float32, {count, width}, hidden.data())}};
  const NamedTensor outputs[] = {{"logits", Tensor::borrow(DType::float32, {1, std::ssize(logits_)}, logits_.data())},
                                 {"hidden", Tensor::borrow(DType::float32, {1, width}, hidden_.data())}};
  runner_.run(inputs, outputs);
  head.latest = hidden_;
  head.rows = end;
}

}  // namespace nybble::generate
