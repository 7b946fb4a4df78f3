#include "runtime/decoder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/shape.h"

namespace nybble::runtime {
namespace {

constexpr int32_t kEmbedded = -1;

}  // namespace

Decoder::Decoder(std::shared_ptr<const Model> model, int threads)
    : model_(std::move(model)),
      info_(decoder_of(*model_)),
      state_{model_->program(), model_->platform(), threads == 0 ? model_->threads() : resolve_threads(threads),
             /*is_admitted=*/true},
      executor_(model_->program().plan, state_) {}

void Decoder::check(std::span<const Advance> advances) const {
  for (size_t index = 0; index < advances.size(); ++index) {
    const Advance& advance = advances[index];
    if (advance.sequence == nullptr || advance.sequence->model_ != model_)
      fail("a sequence belongs to another model. Make it with this one.");
    if (std::ranges::count(advances.first(index), advance.sequence, &Advance::sequence) > 0)
      fail("a sequence is given twice in one step. Join its tokens.");
    if (std::ssize(advance.embeddings) % info_.width != 0)
      fail("{} numbers are not whole embeddings. Give {} for each.", advance.embeddings.size(), info_.width);
    const int64_t rows = std::ssize(advance.embeddings) / info_.width + std::ssize(advance.tokens);
    if (std::ssize(advance.logits) % info_.vocabulary != 0 || std::ssize(advance.logits) / info_.vocabulary > rows) {
      fail("there is room for {} logits, but it must be a multiple of {}, for at most the {} new tokens.",
           advance.logits.size(), info_.vocabulary, rows);
    }
    model_->check_length(advance.sequence->length() + rows);
    for (const int32_t token : advance.tokens) check_token(info_, token);
  }
}

void Decoder::advance(std::span<const Advance> advances) {
  model_->admit_some_input();
  in_context(model_->source().name, [&] { check(advances); });
  first_lengths_.clear();
  for (const Advance& advance : advances) first_lengths_.push_back(advance.sequence->length());
  try {
    for (const Advance& advance : advances) {
      // Copied first, since they may be the sequence's own.
      std::vector<int32_t>& copy = inputs_[DecoderInfo::kTokens];
      copy.assign(advance.tokens.begin(), advance.tokens.end());
      advance.sequence->append_embeddings(advance.embeddings);
      advance.sequence->append(copy);
    }
    while (read_chunk(advances)) {
    }
  } catch (...) {
    for (size_t i = 0; i < advances.size(); ++i) advances[i].sequence->truncate(first_lengths_[i]);
    throw;
  }
}

bool Decoder::read_chunk(std::span<const Advance> advances) {
  for (std::vector<int32_t>& input : inputs_) input.clear();
  for (std::vector<int32_t>* input : {&places_, &ends_, &encodings_, &scored_}) input->clear();
  embeddings_.clear();
  parts_.clear();
  caches_.clear();
  in_context(model_->source().name, [&] {
    for (const Advance& advance : advances) add_rows(advance);
    if (parts_.empty()) return;
    try {
      run_rows();
    } catch (...) {
      // Some layers' recurrent states have taken the rows.
      for (const Part& part : parts_) {
        if (part.sequence->is_recurrent()) part.sequence->go_back_to_snapshot(part.sequence->cached_);
      }
      throw;
    }
  });
  for (const Part& part : parts_) part.sequence->cached_ = part.end;
  return !parts_.empty();
}

void Decoder::add_rows(const Advance& advance) {
  Sequence& sequence = *advance.sequence;
  std::vector<int32_t>& tokens = inputs_[DecoderInfo::kTokens];
  const int64_t first = sequence.cached_;
  const int64_t room = std::min(model_->chunk() - std::ssize(tokens), advance.most_rows);
  if (room <= 0 || sequence.unread() == 0) return;
  int64_t end = 0;
  const KvCache* encoded = nullptr;
  try {
    if (sequence.has_encoding()) encoded = &keys_of(sequence);
    end = sequence.prepare_to_read(room);
  } catch (const DeviceError& error) {
    fail(
        "the KV cache cannot grow: {}. Set --context to all the tokens that must fit at once, so that the device keeps "
        "room for them, or use --backend cpu.",
        error.what());
  }

  const int64_t first_scored = sequence.length() - std::ssize(advance.logits) / info_.vocabulary;
  HiddenStates* const hidden = model_->uses_prediction_head() ? advance.hidden : nullptr;
  const int64_t first_wanted =
      std::clamp(std::min(first_scored, hidden ? sequence.length() - HiddenStates::kKept : end), first, end);
  std::vector<int32_t>& wanted = inputs_[DecoderInfo::kWanted];
  for (int64_t position = first; position < end; ++position) {
    if (position >= first_scored) scored_.push_back(static_cast<int32_t>(wanted.size()));
    if (position >= first_wanted) wanted.push_back(static_cast<int32_t>(tokens.size()));
    add_row(sequence, position);
  }
  const auto logits_before = [&](int64_t position) {
    return advance.logits.begin() + std::max<int64_t>(position - first_scored, 0) * info_.vocabulary;
  };
  parts_.push_back({&sequence, end, {logits_before(first), logits_before(end)}, hidden, end - first_wanted});
  caches_.push_back(&sequence.cache_);
  if (encoded == nullptr) return;
  // Beams name the same one, so that they share each pass over its keys.
  const auto index = static_cast<int32_t>(std::ranges::find(caches_, encoded) - caches_.begin());
  if (index == std::ssize(caches_)) caches_.push_back(encoded);
  encodings_.resize(tokens.size(), index);
}

void Decoder::add_row(const Sequence& sequence, int64_t position) {
  const Sequence::PlacedImage* const image = sequence.image_at(position);
  if (image != nullptr) {
    const std::span<const float> row = embedding_in(*image->rows, position - image->first);
    embeddings_.insert(embeddings_.end(), row.begin(), row.end());
    embeddings_.resize(embeddings_.size() + info_.input_width() - row.size());
  }
  inputs_[DecoderInfo::kTokens].push_back(image != nullptr ? kEmbedded : sequence.tokens_[position]);
  inputs_[DecoderInfo::kPositions].push_back(static_cast<int32_t>(position));
  inputs_[DecoderInfo::kSequences].push_back(static_cast<int32_t>(caches_.size()));
  inputs_[DecoderInfo::kLengths].push_back(static_cast<int32_t>(sequence.length()));
  if (!info_.vision.rope_sections.empty()) std::ranges::copy(sequence.places_at(position), std::back_inserter(places_));
  if (info_.encoder || info_.vision.sees_whole_images)
    ends_.push_back(static_cast<int32_t>(sequence.end_seen_from(position)));
}

Runner& Decoder::companion(const char* name) {
  const Program& program = model_->program();
  Runner& runner = companion_
                       ? *companion_
                       : companion_.emplace(program, model_->platform(), state_.threads, &program.companion(name));
  runner.observe(state_.observer);
  return runner;
}

const KvCache& Decoder::keys_of(const Sequence& sequence) {
  Encoding& encoding = *sequence.encoding_;
  if (encoding.keys) return *encoding.keys;
  KvCache keys = model_->make_kv_cache();
  model_->platform().make_way_for([&] { keys.prepare_for_companion(sequence.encoded_positions()); });
  const KvCache* const caches[] = {&keys};
  Runner& encoder = companion(kEncoderGraph);
  encoder.use_caches(caches);
  const NamedTensor inputs[] = {{encoder.plan().inputs.front().name, encoding.input}};
  encoder.run(inputs, {});
  return encoding.keys.emplace(std::move(keys));
}

std::span<const float> Decoder::embedding_in(ImageRows& image, int64_t row) {
  if (!image.embeddings) {
    const Tensor embeddings = companion(kVisionGraph).run(image.tower_inputs()).front().tensor;
    if (embeddings.shape()[0] != image.count()) {
      fail(
          "its vision tower gives {} embeddings for an image, but its image settings call for {}. Take all its files "
          "from one revision.",
          embeddings.shape()[0], image.count());
    }
    image.embeddings = embeddings;
  }
  const int64_t width = image.embeddings->shape()[1];
  return image.embeddings->values<float>().subspan(row * width, width);
}

float* Decoder::contiguous_logits() const {
  std::span<float> joined;
  for (const Part& part : parts_) {
    if (part.logits.empty()) continue;
    if (!joined.empty() && joined.data() + joined.size() != part.logits.data()) return nullptr;
    joined = {joined.empty() ? part.logits.data() : joined.data(), joined.size() + part.logits.size()};
  }
  return joined.data();
}

void Decoder::store_hidden_states() const {
  const auto* next = reinterpret_cast<const float*>(hidden_.data());
  for (const Part& part : parts_) {
    const std::span rows(next, part.wanted_rows * info_.width);
    if (part.hidden != nullptr) part.hidden->store(part.end - part.wanted_rows, rows, info_.width);
    next += rows.size();
  }
}

void Decoder::run_rows() {
  std::vector<int32_t>& tokens = inputs_[DecoderInfo::kTokens];
  const auto rows = static_cast<int32_t>(tokens.size());
  int32_t embedded = 0;
  for (int32_t row = 0; row < rows; ++row) {
    inputs_[DecoderInfo::kSources].push_back(tokens[row] == kEmbedded ? rows + embedded++ : row);
    tokens[row] = std::max(tokens[row], 0);
  }
  const std::vector<PlanPort>& ports = model_->program().plan.inputs;
  addresses_.resize(ports.size());
  const auto give = [&](size_t input, const void* elements, int64_t length) {
    addresses_[input] = static_cast<const std::byte*>(elements);
    state_.symbols[ports[input].use.type.shape[0].as_symbol().value()] = length;
  };
  for (size_t input = 0; input < std::size(inputs_); ++input)
    give(input, inputs_[input].data(), std::ssize(inputs_[input]));
  give(DecoderInfo::kEmbeddings, embeddings_.data(), embedded);
  for (size_t input = DecoderInfo::kInputCount; input < ports.size(); ++input) {
    const std::string& name = ports[input].name;
    if (name == kScoredInput) {
      give(input, scored_.data(), std::ssize(scored_));
    } else {
      give(input, (name == kPlacesInput ? places_ : name == kEndsInput ? ends_ : encodings_).data(), rows);
    }
  }
  state_.caches = caches_;

  const int64_t bytes = std::ssize(scored_) * info_.vocabulary * int64_t{sizeof(float)};
  float* const direct = contiguous_logits();
  std::byte* logits = direct != nullptr ? reinterpret_cast<std::byte*>(direct) : logits_.reserve(bytes);
  executor_.run(addresses_, [&](size_t output, const Shape& shape) {
    return output == 0 ? logits : hidden_.reserve(element_count(shape) * int64_t{sizeof(float)});
  });
  if (info_.has_prediction_head) store_hidden_states();
  if (direct != nullptr) return;
  for (const Part& part : parts_) {
    if (!part.logits.empty()) std::memcpy(part.logits.data(), logits, part.logits.size_bytes());
    logits += part.logits.size_bytes();
  }
}

}  // namespace nybble::runtime
