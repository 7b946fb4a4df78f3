// The places of the largest or smallest elements: by insertion or a heap for a few, and by a radix sort for many.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/elements.h"
#include "base/error.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {
namespace {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == sizeof(uint64_t), uint64_t, uint32_t>;

// Keys rise from the best element to the worst.
template <class T>
KeyOf<T> key_of(T value, bool largest) {
  constexpr KeyOf<T> kSign = KeyOf<T>{1} << (8 * sizeof(T) - 1);
  KeyOf<T> key = std::bit_cast<KeyOf<T>>(value + T{0}) ^ kSign;  // The sum has no negative zero.
  if constexpr (std::is_floating_point_v<T>) key = std::isnan(value) ? ~KeyOf<T>{0} : value < 0 ? ~key ^ kSign : key;
  return largest ? ~key : key;
}

template <class T>
struct Ranked {
  KeyOf<T> key;
  KeyOf<T> place;

  bool operator<(const Ranked& other) const { return key != other.key ? key < other.key : place < other.place; }
};

// The worst of the best so far is on top.
template <class T>
void pick_by_heap(std::span<const T> x, bool largest, std::span<Ranked<T>> best) {
  for (KeyOf<T> i = 0; i < best.size(); ++i) best[i] = {key_of(x[i], largest), i};
  std::make_heap(best.begin(), best.end());
  T worst = x[best.front().place];
  for (KeyOf<T> i = best.size(); i < x.size(); ++i) {
    // One comparison rules out nearly all.
    if ((largest ? x[i] <= worst : x[i] >= worst) || key_of(x[i], largest) >= best.front().key) continue;
    std::pop_heap(best.begin(), best.end());
    best.back() = {key_of(x[i], largest), i};
    std::push_heap(best.begin(), best.end());
    worst = x[best.front().place];
  }
  std::sort(best.begin(), best.end());
}

// For fewer than a heap would repay. They are kept in order.
template <class T>
void pick_by_insertion(std::span<const T> x, bool largest, std::span<Ranked<T>> best) {
  const auto insert = [&](KeyOf<T> place, size_t hole) {
    const KeyOf<T> key = key_of(x[place], largest);
    for (; hole > 0 && key < best[hole - 1].key; --hole) best[hole] = best[hole - 1];
    best[hole] = {key, place};
  };
  for (KeyOf<T> i = 0; i < best.size(); ++i) insert(i, i);
  T worst = x[best.back().place];
  for (KeyOf<T> i = best.size(); i < x.size(); ++i) {
    if ((largest ? x[i] <= worst : x[i] >= worst) || key_of(x[i], largest) >= best.back().key) continue;
    insert(i, best.size() - 1);
    worst = x[best.back().place];
  }
}

// `sorted` and `spare` each have room for all. Gives the one that holds them in order.
template <class T>
const Ranked<T>* sort_by_radix(std::span<const T> x, bool largest, Ranked<T>* sorted, Ranked<T>* spare) {
  KeyOf<T> differing = 0;
  for (KeyOf<T> i = 0; i < x.size(); ++i) {
    sorted[i] = {key_of(x[i], largest), i};
    differing |= sorted[i].key ^ sorted[0].key;
  }
  for (size_t shift = 0; shift < 8 * sizeof(T); shift += 8) {
    const auto digit = [shift](KeyOf<T> key) { return static_cast<uint8_t>(key >> shift); };
    if (digit(differing) == 0) continue;
    std::array<KeyOf<T>, 256> next{};
    for (const Ranked<T>& item : std::span(sorted, x.size())) ++next[digit(item.key)];
    KeyOf<T> total = 0;
    for (KeyOf<T>& count : next) total += std::exchange(count, total);
    for (const Ranked<T>& item : std::span(sorted, x.size())) spare[next[digit(item.key)]++] = item;
    std::swap(sorted, spare);
  }
  return sorted;
}

template <class T>
LaunchPtr bind_top_numbers(const Problem& problem) {
  constexpr int64_t kFewestSorted = 24;
  constexpr int64_t kLargestHeapShare = 16;
  const auto& op = std::get<TopIndices>(problem.op);
  const int64_t length = problem.inputs[0].shape[1];
  const int64_t kept = op.count.value();
  const bool sorts = kept >= kFewestSorted && kept * kLargestHeapShare >= length;
  const Ranges rows(problem.inputs[0].shape[0], 4 * length, problem.threads);
  Scratch scratch(problem.threads);
  scratch.set_task_count(rows.tasks());
  const auto items = scratch.add_private<Ranked<T>>(sorts ? 2 * length : kept);
  const auto run = [=, largest = op.largest](const Arguments& arguments) {
    rows.run([&](int64_t first, int64_t count, int slot) {
      Ranked<T>* const room = scratch.get(arguments, items, slot);
      for (int64_t row = first; row < first + count; ++row) {
        const std::span x(arguments.input<T>(0) + row * length, length);
        const Ranked<T>* const best = sorts ? sort_by_radix(x, largest, room, room + length) : room;
        if (!sorts) (kept < kFewestSorted ? pick_by_insertion<T> : pick_by_heap<T>)(x, largest, std::span(room, kept));
        for (int64_t i = 0; i < kept; ++i) arguments.output<int64_t>()[row * kept + i] = best[i].place;
      }
    });
  };
  return make_launch(run, scratch.bytes());
}

// Appends the places of those that are `wanted`, while there is room. Gives how many there now are.
int64_t list_places(std::span<const uint8_t> x, bool wanted, std::span<int64_t> places, int64_t found) {
  constexpr int64_t kWord = sizeof(uint64_t);
  const uint64_t unwanted = wanted ? 0 : 0x0101'0101'0101'0101;
  int64_t i = 0;
  for (; i + kWord <= std::ssize(x) && found + kWord <= std::ssize(places); i += kWord) {
    if (load_unaligned<uint64_t>(&x[i]) == unwanted) continue;
    for (int64_t place = i; place < i + kWord; ++place) {
      places[found] = place;
      found += static_cast<int64_t>((x[place] != 0) == wanted);
    }
  }
  for (; i < std::ssize(x) && found < std::ssize(places); ++i) {
    if ((x[i] != 0) == wanted) places[found++] = i;
  }
  return found;
}

LaunchPtr bind_top_booleans(const Problem& problem) {
  const auto& op = std::get<TopIndices>(problem.op);
  const int64_t length = problem.inputs[0].shape[1];
  const Ranges rows(problem.inputs[0].shape[0], length, problem.threads);
  return make_launch([=, kept = op.count.value(), largest = op.largest](const Arguments& arguments) {
    rows.run([&](int64_t first, int64_t count, int) {
      for (int64_t row = first; row < first + count; ++row) {
        const std::span x(arguments.input<uint8_t>(0) + row * length, length);
        const std::span places(arguments.output<int64_t>() + row * kept, kept);
        list_places(x, !largest, places, list_places(x, largest, places, 0));
      }
    });
  });
}

}  // namespace

bool supports_top_indices(const Step& step, const Target& /*target*/) {
  if (!std::holds_alternative<TopIndices>(step.op)) return false;
  const DType dtype = step.reads[0].type.dtype;
  return dtype == DType::float32 || dtype == DType::float64 || dtype == DType::int32 || dtype == DType::int64 ||
         dtype == DType::boolean;
}

LaunchPtr bind_top_indices(const Problem& problem, const Target& /*target*/) {
  const Operand& x = problem.inputs[0];
  if (x.element_bytes() == sizeof(uint32_t) && x.shape[1] > UINT32_MAX)
    fail("it cannot rank {} elements. Split them into rows of under 2^32.", x.shape[1]);
  switch (x.dtype) {
    case DType::boolean: return bind_top_booleans(problem);
    case DType::float32: return bind_top_numbers<float>(problem);
    case DType::float64: return bind_top_numbers<double>(problem);
    case DType::int32: return bind_top_numbers<int32_t>(problem);
    default: return bind_top_numbers<int64_t>(problem);
  }
}

}  // namespace nybble::cpu
