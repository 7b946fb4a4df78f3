#include "plan/kv_cache.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "base/shape.h"
#include "plan/problem.h"

namespace nybble {
namespace {

// A window keeps these many pages more than it needs, so that taking back a few tokens costs nothing.
constexpr int64_t kSparePages = 1;

void copy_first_positions(const KvLayout& layout, int64_t positions, const std::byte* from, std::byte* to) {
  if (layout.is_recurrent() || layout.code_bits != 0) {
    if (positions > 0) std::memcpy(to, from, layout.page_bytes());
    return;
  }
  const int64_t key_bytes = layout.key_index(round_up(positions, kKeyTile), 0) * layout.element_bytes();
  const int64_t value_bytes = layout.value_index(positions, 0) * layout.element_bytes();
  for (int64_t head = 0; head < layout.layers * layout.heads; ++head) {
    const int64_t keys = head * layout.head_bytes(kPagePositions);
    const int64_t values = keys + layout.key_index(kPagePositions, 0) * layout.element_bytes();
    std::memcpy(to + keys, from + keys, key_bytes);
    std::memcpy(to + values, from + values, value_bytes);
  }
}

}  // namespace

int64_t short_conv_state_floats(const Shape& filters) { return (filters[0] - 1) * filters[1]; }

int64_t recurrence_state_floats(const Shape& keys, const Shape& values) {
  return values[1] * round_up(values[2], kStateStrip) * keys[2];
}

std::shared_ptr<const CacheLayout> CacheLayout::uniform(const KvLayout& kind) {
  CacheLayout layout = {.kinds = {kind}};
  for (int64_t index = 0; index < kind.layers; ++index) layout.layers.push_back({0, index});
  return std::make_shared<const CacheLayout>(std::move(layout));
}

KvLayout KvLayout::of_step(const Step& step, Precision precision, bool is_quantized) {
  const Problem problem = typical_problem(step);
  const auto shape = [&](size_t input) { return problem.inputs[input].shape; };
  if (std::holds_alternative<CachedConv>(step.op))
    return {.layers = 1, .state_floats = short_conv_state_floats(shape(CachedConv::kFilters))};
  if (std::holds_alternative<Recurrence>(step.op))
    return {.layers = 1, .state_floats = recurrence_state_floats(shape(Recurrence::kKeys), shape(Recurrence::kValues))};
  const auto& op = std::get<CachedAttention>(step.op);
  const bool is_half = precision == Precision::low || (precision == Precision::normal && is_quantized);
  return {.layers = 1,
          .heads = problem.key_heads(),
          .head_size = op.heads.size,
          .dtype = is_half ? DType::float16 : DType::float32,
          .window = op.window};
}

CacheLayout CacheLayout::of_program(const Program& program, FunctionRef<KvLayout(const Step&)> state_of) {
  CacheLayout layout;
  for_each_step(program, [&](const Plan& plan, const Step& step) {
    const auto* const attention = std::get_if<CachedAttention>(&step.op);
    if (!keeps_state(step.op) || (attention != nullptr && attention->shared_key_heads != 0)) return;
    KvLayout state = state_of(step);
    state.is_of_companion =
        std::ranges::any_of(program.companions, [&](const NamedPlan& one) { return &one.plan == &plan; });
    layout.declare(*cache_layer_of(step.op), state);
  });
  return layout;
}

void CacheLayout::declare(int64_t layer, KvLayout state) {
  state.layers = 0;
  auto kind = std::ranges::find_if(kinds, [&](KvLayout other) {
    other.layers = 0;
    return other == state;
  });
  if (kind == kinds.end()) kind = kinds.insert(kind, state);
  layers.resize(std::max<size_t>(layers.size(), layer + 1));
  layers[layer] = {static_cast<size_t>(kind - kinds.begin()), kind->layers++};
}

int64_t CacheLayout::page_bytes() const {
  int64_t bytes = 0;
  for (const KvLayout& kind : kinds) bytes += kind.is_recurrent() ? 0 : kind.page_bytes();
  return bytes;
}

int64_t CacheLayout::state_bytes() const {
  int64_t bytes = 0;
  for (const KvLayout& kind : kinds) bytes += kind.is_recurrent() ? kind.page_bytes() : 0;
  return bytes;
}

int64_t CacheLayout::bytes_for(int64_t positions, int64_t chunk) const {
  const int64_t pages = divide_up(positions, kPagePositions);
  int64_t bytes = (1 + snapshots) * state_bytes();
  for (const KvLayout& kind : kinds) {
    if (kind.is_of_companion) bytes += divide_up(companion_positions, kPagePositions) * kind.page_bytes();
    if (kind.is_recurrent() || kind.is_of_companion) continue;
    // Twice over, since a request also holds on to the window at the end of its prompt.
    const int64_t in_reach =
        2 * (divide_up(std::min(kind.window, positions) + chunk, kPagePositions) + 1 + kSparePages);
    bytes += (kind.window > 0 ? std::min(pages, in_reach) : pages) * kind.page_bytes();
  }
  return bytes;
}

void KvCache::make_writable(size_t kind, int64_t kept_positions, std::shared_ptr<void>& page) const {
  if (page.use_count() == 1) {
    // A fork on another thread may only just have let go of the page. Dropping a reference puts its reads before our
    // writes, as a fence would, but in a way that ThreadSanitizer can follow.
    std::shared_ptr<void>(page).reset();
  } else if (layout_->kinds[kind].is_on_device) {
    page = store_->new_page(kind, page.get());
  } else {
    const KvLayout& layout = layout_->kinds[kind];
    const std::shared_ptr<std::byte> fresh = allocate(layout.page_bytes());
    if (page) copy_first_positions(layout, kept_positions, static_cast<const std::byte*>(page.get()), fresh.get());
    page = fresh;
  }
}

void KvCache::prepare_to_write(int64_t first, int64_t end) {
  const int64_t pages = divide_up(end, kPagePositions);
  while (std::ssize(pages_) < pages) pages_.emplace_back(layout_->kinds.size());
  for (size_t kind = 0; kind < layout_->kinds.size(); ++kind) {
    if (layout_->kinds[kind].is_of_companion) continue;
    if (layout_->kinds[kind].is_recurrent()) {
      make_writable(kind, first, state_[kind]);
      continue;
    }
    const int64_t passed = layout_->kinds[kind].first_page_seen(first) - kSparePages;
    for (int64_t page = 0; page < passed; ++page) pages_[page][kind].reset();
    for (int64_t page = first / kPagePositions; page < pages; ++page)
      make_writable(kind, std::max<int64_t>(first - page * kPagePositions, 0), pages_[page][kind]);
  }
}

void KvCache::prepare_for_companion(int64_t positions) {
  pages_.resize(divide_up(positions, kPagePositions), PageSet(layout_->kinds.size()));
  for (PageSet& pages : pages_) {
    for (size_t kind = 0; kind < pages.size(); ++kind) {
      if (layout_->kinds[kind].is_of_companion) make_writable(kind, 0, pages[kind]);
    }
  }
}

void KvCache::truncate(int64_t positions) {
  if (const int64_t pages = divide_up(positions, kPagePositions); pages < std::ssize(pages_)) pages_.resize(pages);
}

int64_t KvCache::last_resumable(int64_t position) const {
  for (int64_t page = divide_up(position, kPagePositions) - 1; page >= 0; --page) {
    for (size_t kind = 0; kind < layout_->kinds.size(); ++kind) {
      const KvLayout& layout = layout_->kinds[kind];
      if (layout.window > 0 && !pages_[page][kind] && page >= layout.first_page_seen(position))
        position = page * kPagePositions;
    }
  }
  return position;
}

}  // namespace nybble
