#include "formats/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <type_traits>
#include <utility>

#include "base/shape.h"
#include "formats/bytes.h"
#include "formats/gguf_names.h"
#include "formats/sniff.h"

namespace nybble {
namespace {

constexpr int64_t kDefaultGgufAlignment = 32;
constexpr uint32_t kMostGgufAxes = 4;
constexpr int kDeepestGgufArray = 8;

// A metadata value's type is a number's, by its place in this table, or one of the two below.
constexpr auto kNumberTags = std::to_array<std::optional<DType>>(
    {DType::uint8, DType::int8, DType::uint16, DType::int16, DType::uint32, DType::int32, DType::float32,
     DType::boolean, std::nullopt, std::nullopt, DType::uint64, DType::int64, DType::float64});
constexpr uint32_t kStringTag = 8;
constexpr uint32_t kArrayTag = 9;

// Tensor types by their numbers.
constexpr auto kGgufTypeNames = std::to_array<std::string_view>(
    {"F32",        "F16",        "Q4_0",       "Q4_1",  "Q4_2",     "Q4_3",     "Q5_0",     "Q5_1",    "Q8_0",
     "Q8_1",       "Q2_K",       "Q3_K",       "Q4_K",  "Q5_K",     "Q6_K",     "Q8_K",     "IQ2_XXS", "IQ2_XS",
     "IQ3_XXS",    "IQ1_S",      "IQ4_NL",     "IQ3_S", "IQ2_S",    "IQ4_XS",   "I8",       "I16",     "I32",
     "I64",        "F64",        "IQ1_M",      "BF16",  "Q4_0_4_4", "Q4_0_4_8", "Q4_0_8_8", "TQ1_0",   "TQ2_0",
     "IQ4_NL_4_4", "IQ4_NL_4_8", "IQ4_NL_8_8", "MXFP4", "NVFP4",    "Q1_0",     "Q2_0",     "F8_E4M3"});

std::optional<DType> gguf_float_type(std::string_view name) {
  if (name == "F32") return DType::float32;
  if (name == "F16") return DType::float16;
  if (name == "BF16") return DType::bfloat16;
  return std::nullopt;
}

// A value as it lies in the file. One that is no array has a count of 1.
struct GgufValue {
  uint32_t tag = 0;  // Of the elements.
  bool is_array = false;
  uint64_t count = 1;
  std::string_view elements;
};

class GgufCursor {
 public:
  explicit GgufCursor(std::string_view file) : file_(file) {}

  uint64_t position() const { return position_; }

  template <class T>
  T number() {
    return load_unaligned<T>(take(sizeof(T), "its header").data());
  }

  std::string_view string() { return take(number<uint64_t>(), "a string"); }

  // A count of things that take at least `size` bytes each.
  uint64_t count(uint64_t size, std::string_view things) {
    const auto count = number<uint64_t>();
    if (count > (file_.size() - position_) / size)
      fail_truncated(fmt::format("at {} bytes it is too small for {} {}", file_.size(), count, things));
    return count;
  }

  GgufValue value(uint32_t tag, int depth = 0) {
    if (depth > kDeepestGgufArray) fail_damaged("its arrays are nested too deeply");
    GgufValue result = {.tag = tag, .is_array = tag == kArrayTag};
    if (result.is_array) result.tag = number<uint32_t>();
    if (result.tag >= kNumberTags.size()) fail_damaged(fmt::format("a value has the unknown type {}", result.tag));
    const std::optional<DType> dtype = kNumberTags[result.tag];
    if (result.is_array) result.count = count(dtype ? size_of(*dtype) : sizeof(uint64_t), "array elements");
    const uint64_t start = position_;
    if (dtype) {
      take(result.count * size_of(*dtype), "a value");
    } else if (result.tag == kStringTag) {
      for (uint64_t i = 0; i < result.count; ++i) string();
    } else {
      for (uint64_t i = 0; i < result.count; ++i) value(kArrayTag, depth + 1);
    }
    result.elements = file_.substr(start, position_ - start);
    return result;
  }

 private:
  std::string_view take(uint64_t size, std::string_view what) {
    const std::string_view bytes = slice(file_, position_, size, what);
    position_ += size;
    return bytes;
  }

  std::string_view file_;
  uint64_t position_ = 0;
};

// Nothing if the value holds another type.
template <class T>
std::optional<std::vector<T>> gguf_elements(const GgufValue& value) {
  std::vector<T> elements;
  if (value.count == 0) return elements;
  if constexpr (std::is_same_v<T, std::string_view>) {
    if (value.tag != kStringTag) return std::nullopt;
    elements.resize(value.count);
    GgufCursor cursor(value.elements);
    for (std::string_view& element : elements) element = cursor.string();
  } else {
    const std::optional<DType> dtype = kNumberTags[value.tag];
    if (!dtype || (is_float(*dtype) && std::is_integral_v<T>)) return std::nullopt;
    elements.resize(value.count);
    convert_elements(*dtype == DType::boolean ? DType::uint8 : *dtype, value.elements.data(), dtype_of<T>(),
                     elements.data(), std::ssize(elements));
  }
  return elements;
}

struct GgufRecord {
  std::string_view name;
  Shape shape;
  uint32_t type = 0;
  uint64_t offset = 0;  // In the data section.
};

GgufRecord read_gguf_record(GgufCursor& cursor) {
  GgufRecord record = {.name = cursor.string()};
  const auto rank = cursor.number<uint32_t>();
  if (rank > kMostGgufAxes) fail_damaged(fmt::format("the tensor '{}' has {} axes", printable(record.name), rank));
  record.shape.resize(rank);
  for (uint32_t axis = rank; axis > 0; --axis) record.shape[axis - 1] = cursor.number<int64_t>();
  record.type = cursor.number<uint32_t>();
  record.offset = cursor.number<uint64_t>();
  return record;
}

GgufTensor map_gguf_tensor(const Blob& file, uint64_t data_start, const GgufRecord& record) {
  GgufTensor tensor = {.shape = record.shape,
                       .type_name = record.type < kGgufTypeNames.size() ? std::string(kGgufTypeNames[record.type])
                                                                        : fmt::format("number {}", record.type)};
  const int64_t count = element_count(record.shape);
  const auto bytes = [&](int64_t size) {
    const uint64_t start = std::max(record.offset, data_start + record.offset);  // The sum may wrap.
    return slice(file.text(), start, size, "this tensor");
  };
  tensor.blocks = find_block_type(tensor.type_name);
  if (const std::optional<DType> dtype = gguf_float_type(tensor.type_name)) {
    tensor.data = view_of(file, bytes(count * size_of(*dtype)), *dtype, record.shape);
  } else if (tensor.blocks != nullptr) {
    if (record.shape.empty() || record.shape.back() % tensor.blocks->weights != 0)
      fail_damaged(fmt::format("the rows of {} are not whole {} blocks", shape_text(record.shape), tensor.type_name));
    const int64_t size = count / tensor.blocks->weights * tensor.blocks->bytes;
    tensor.data = view_of(file, bytes(size), DType::uint8, {size});
  } else {
    bytes(0);
  }
  return tensor;
}

void check_gguf_version(uint32_t version) {
  if (version == 2 || version == 3) return;
  if (version == 2 << 24 || version == 3 << 24) fail("this GGUF file is big-endian. Use the little-endian one.");
  fail("GGUF version {} is not supported, only 2 and 3 are. Convert the model again.", version);
}

}  // namespace

struct Gguf::Contents {
  Blob file;
  std::map<std::string_view, GgufValue> values;
  std::map<std::string, GgufTensor, std::less<>> tensors;
  uint64_t metadata_end = 0;

  // Gives the records of the tensors.
  std::vector<GgufRecord> read_header(GgufCursor& cursor) {
    constexpr uint64_t kSmallestRecord = 24;
    constexpr uint64_t kSmallestEntry = 13;
    if (cursor.number<uint32_t>() != load_unaligned<uint32_t>("GGUF")) fail_damaged("it does not start with GGUF");
    check_gguf_version(cursor.number<uint32_t>());
    const uint64_t tensor_count = cursor.count(kSmallestRecord, "tensors");
    const uint64_t key_count = cursor.count(kSmallestEntry, "metadata keys");
    for (uint64_t i = 0; i < key_count; ++i) {
      const std::string_view key = cursor.string();
      if (!values.emplace(key, cursor.value(cursor.number<uint32_t>())).second)
        fail_damaged(fmt::format("it has the key '{}' twice", printable(key)));
    }
    metadata_end = cursor.position();
    std::vector<GgufRecord> records;
    for (uint64_t i = 0; i < tensor_count; ++i) {
      records.push_back(read_gguf_record(cursor));
      if (!tensors.try_emplace(std::string(records.back().name)).second)
        fail_damaged(fmt::format("it has the tensor '{}' twice", printable(records.back().name)));
    }
    return records;
  }

  void map_tensors(std::vector<GgufRecord> records, int64_t header_size, int64_t alignment) {
    if (alignment <= 0 || alignment > UINT32_MAX || !std::has_single_bit(static_cast<uint64_t>(alignment)))
      fail_damaged(fmt::format("its general.alignment is {}, which is no power of two", alignment));
    const uint64_t data_start = round_up(header_size, alignment);
    std::ranges::stable_sort(records, {}, &GgufRecord::offset);
    uint64_t end = header_size;
    for (const GgufRecord& record : records) {
      in_context(fmt::format("tensor '{}'", printable(record.name)), [&] {
        const GgufTensor& tensor = tensors.find(record.name)->second = map_gguf_tensor(file, data_start, record);
        if (record.offset % alignment != 0 || data_start + record.offset < end)
          fail_damaged("its data is misaligned or overlaps another tensor's");
        end = data_start + record.offset + (tensor.data ? tensor.data->byte_size() : 0);
      });
    }
    // Most writers pad the end and a few do not, but none stops halfway.
    if (file.bytes.size() > end) slice(file.text(), 0, round_up(end, alignment), "its tensors and their padding");
  }
};

Gguf Gguf::parse(const Blob& file) {
  refuse_placeholder(file);
  if (!file.text().starts_with("GGUF")) require_kind(file, FileKind::gguf);
  const auto contents = std::make_shared<Contents>();
  contents->file = file;
  GgufCursor cursor(file.text());
  std::vector<GgufRecord> records = in_context(file.name, [&] { return contents->read_header(cursor); });
  Gguf gguf(contents);
  const auto alignment = gguf.get_or<int64_t>("general.alignment", kDefaultGgufAlignment);
  in_context(file.name, [&] { contents->map_tensors(std::move(records), cursor.position(), alignment); });
  return gguf;
}

Gguf Gguf::open(const Blob& file, const FileOpener& open_beside) {
  Gguf named = parse(file);
  const auto count = named.get_or<int64_t>("split.count", 1);
  if (count <= 1) return named;
  const std::optional<GgufPartName> name = GgufPartName::parse(file.name.substr(file.name.rfind('/') + 1));
  if (!name || name->count != count) {
    fail(
        "{0}: this is one of {1} parts, which are found by their names. Name them NAME-00001-of-{1:05}.gguf and so on.",
        file.name, count);
  }
  const auto whole = std::make_shared<Contents>();
  for (int64_t number = 1; number <= count; ++number) {
    const std::optional<Blob> other = number == name->number ? file : open_beside(name->path_of(number));
    if (!other) fail("{}: the part '{}' is missing. Download or copy that file too.", file.name, name->path_of(number));
    const Gguf part = number == name->number ? named : parse(*other);
    const size_t before = whole->tensors.size();
    if (number == 1) *whole = {part.contents_->file, part.contents_->values, {}, part.contents_->metadata_end};
    whole->tensors.insert(part.tensors().begin(), part.tensors().end());
    if (part.get_or<int64_t>("split.no", -1) != number - 1 || part.get_or<int64_t>("split.count", 1) != count ||
        whole->tensors.size() != before + part.tensors().size()) {
      fail("{}: this is not part {} of {} of the same model. Download all parts again.", other->name, number, count);
    }
  }
  Gguf gguf(whole);
  const int64_t found = std::ssize(whole->tensors);
  if (const auto expected = gguf.get_or("split.tensors.count", found); expected != found)
    fail("{}: its parts hold {} tensors in place of {}. Download all parts again.", gguf.name(), found, expected);
  return gguf;
}

const std::string& Gguf::name() const { return contents_->file.name; }

bool Gguf::has(std::string_view key) const { return contents_->values.contains(key); }

bool Gguf::is_array(std::string_view key) const { return has(key) && contents_->values.at(key).is_array; }

bool Gguf::is_text(std::string_view key) const { return has(key) && contents_->values.at(key).tag == kStringTag; }

template <class T>
T Gguf::get(std::string_view key) const {
  if (!has(key)) fail("{}: the key '{}' is missing. Convert or download the model again.", name(), printable(key));
  read_->add(key);
  const GgufValue& value = contents_->values.at(key);
  constexpr bool kIsText = std::is_convertible_v<T, std::string_view>;
  if constexpr (kIsText || std::is_arithmetic_v<T>) {
    using Number = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    using Element = std::conditional_t<kIsText, std::string_view, Number>;
    if (const auto elements = value.is_array ? std::nullopt : gguf_elements<Element>(value))
      return static_cast<T>(elements->front());
  } else if (auto elements = value.is_array ? gguf_elements<typename T::value_type>(value) : std::nullopt) {
    return *std::move(elements);
  }
  const std::optional<DType> dtype = kNumberTags[value.tag];
  fail("{}: the key '{}' has the wrong type, {}{}. Convert or download the model again.", name(), printable(key),
       dtype ? name_of(*dtype) : (value.tag == kStringTag ? "string" : "array"), value.is_array ? " array" : "");
}

template bool Gguf::get(std::string_view) const;
template int64_t Gguf::get(std::string_view) const;
template double Gguf::get(std::string_view) const;
template std::string Gguf::get(std::string_view) const;
template std::string_view Gguf::get(std::string_view) const;
template std::vector<int64_t> Gguf::get(std::string_view) const;
template std::vector<double> Gguf::get(std::string_view) const;
template std::vector<std::string_view> Gguf::get(std::string_view) const;

std::vector<std::string> Gguf::unread(IsHarmless is_harmless) const {
  std::vector<std::string> present;
  present.reserve(contents_->values.size());
  for (const auto& [key, value] : contents_->values) present.emplace_back(key);
  return read_->unread(std::move(present), is_harmless);
}

const std::map<std::string, GgufTensor, std::less<>>& Gguf::tensors() const { return contents_->tensors; }

std::string Gguf::without_tensors() const {
  constexpr size_t kTensorCountOffset = 8;
  std::string file(contents_->file.text().substr(0, contents_->metadata_end));
  store_unaligned<uint64_t>(&file[kTensorCountOffset], 0);
  return file;
}

}  // namespace nybble
