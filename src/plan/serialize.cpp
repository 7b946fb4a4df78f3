// The bytes are the atoms of all Dims, then the model. A record is its members in order, an integer is a zigzag
// varint, a float is its bits, a list has its length in front, and a variant its index.
#include "plan/serialize.h"

#include <bit>
#include <utility>

#include "base/error.h"
#include "plan/fields.h"

namespace nybble {
namespace {

constexpr int kVarintBits = 7;
constexpr uint8_t kVarintGoesOn = 0x80;

template <class Float>
using BitsOfFloat = std::conditional_t<sizeof(Float) == sizeof(int32_t), int32_t, int64_t>;

class RecordWriter {
 public:
  explicit RecordWriter(Serialized& target) : target_(target) {}

  const std::vector<FlatAtom>& atoms() const { return dims_.atoms(); }

  template <class T>
  void write(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      write_integer(static_cast<int64_t>(value));
    } else if constexpr (std::is_floating_point_v<T>) {
      write_integer(std::bit_cast<BitsOfFloat<T>>(value));
    } else {
      std::apply([this](const auto&... fields) { (this->write(fields), ...); }, fields_of(value));
    }
  }

  template <class T>
  void write(const std::vector<T>& items) {
    write_integer(std::ssize(items));
    for (const T& item : items) write(item);
  }

  template <class T>
  void write(const std::optional<T>& item) {
    write(item.has_value());
    if (item) write(*item);
  }

  void write(const CodeTable& table) {
    for (const int8_t value : table) write(value);
  }

  void write(const std::string& text) {
    write_integer(std::ssize(text));
    target_.records += text;
  }

  template <class... Records>
  void write(const std::variant<Records...>& op) {
    write(op.index());
    std::visit([this](const auto& record) { this->write(record); }, op);
  }

  void write(const Dim& dim) { write(dims_.flatten(dim)); }

  void write(const Tensor& tensor) {
    write(tensor.dtype());
    write(tensor.shape());
    target_.tensors.push_back(tensor);
  }

 private:
  void write_integer(int64_t value) {
    uint64_t rest = static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
    for (; rest >= kVarintGoesOn; rest >>= kVarintBits) target_.records += static_cast<char>(rest | kVarintGoesOn);
    target_.records += static_cast<char>(rest);
  }

  Serialized& target_;
  DimFlattener dims_;
};

class RecordReader {
 public:
  RecordReader(std::string_view bytes, TensorSupplier next_tensor) : rest_(bytes), next_tensor_(next_tensor) {}

  CompiledModel read_model() {
    for (const FlatAtom& atom : read_new<std::vector<FlatAtom>>()) dims_.add(atom);
    auto model = read_new<CompiledModel>();
    if (!rest_.empty()) refuse("bytes follow its end");
    return model;
  }

 private:
  // Far more than the lists within lists of any model's branches.
  static constexpr int kMostDepth = 512;

  [[noreturn]] static void refuse(std::string_view cause) { fail("a stored plan is damaged: {}.", cause); }

  template <class T>
  T read_new() {
    T value{};
    read(value);
    return value;
  }

  template <class T>
  void read(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(read_up_to(static_cast<int64_t>(last_value(T()))));
    } else if constexpr (std::is_integral_v<T>) {
      const int64_t number = read_integer();
      value = static_cast<T>(number);
      if (static_cast<int64_t>(value) != number) refuse("a number is out of range");
    } else if constexpr (std::is_floating_point_v<T>) {
      value = std::bit_cast<T>(read_new<BitsOfFloat<T>>());
    } else {
      std::apply([this](auto&... fields) { (this->read(fields), ...); }, fields_of(value));
    }
  }

  template <class T>
  void read(std::vector<T>& items) {
    if (++depth_ > kMostDepth) refuse("it is nested too deeply");
    for (int64_t left = read_length(); left > 0; --left) read(items.emplace_back());
    --depth_;
  }

  template <class T>
  void read(std::optional<T>& item) {
    if (read_new<bool>()) item = read_new<T>();
  }

  void read(CodeTable& table) {
    for (int8_t& value : table) read(value);
  }

  void read(std::string& text) {
    const int64_t length = read_length();
    text = rest_.substr(0, length);
    rest_.remove_prefix(length);
  }

  template <class... Records>
  void read(std::variant<Records...>& op) {
    const int64_t index = read_up_to(sizeof...(Records) - 1);
    int64_t candidate = 0;
    ((candidate++ == index ? read(op.template emplace<Records>()) : void()), ...);
  }

  void read(Dim& dim) { dim = dims_.restore(read_new<FlatDim>()); }

  void read(Tensor& tensor) {
    const auto dtype = read_new<DType>();
    tensor = next_tensor_(dtype, read_new<Shape>());
  }

  int64_t read_integer() {
    uint64_t bits = 0;
    for (int shift = 0; shift < 64; shift += kVarintBits) {
      if (rest_.empty()) refuse("it is cut short");
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      bits |= static_cast<uint64_t>(byte & ~kVarintGoesOn) << shift;
      if (byte < kVarintGoesOn) return static_cast<int64_t>(bits >> 1 ^ -(bits & 1));
    }
    refuse("a number is too long");
  }

  int64_t read_up_to(int64_t most) {
    const int64_t number = read_integer();
    if (number < 0 || number > most) refuse("a number is out of range");
    return number;
  }

  // Every item takes a byte or more.
  int64_t read_length() {
    const int64_t length = read_up_to(INT64_MAX);
    if (length > std::ssize(rest_)) refuse("it is cut short");
    return length;
  }

  std::string_view rest_;
  TensorSupplier next_tensor_;
  DimRestorer dims_;
  int depth_ = 0;
};

}  // namespace

Serialized serialize(const CompiledModel& model) {
  Serialized body;
  RecordWriter writer(body);
  writer.write(model);
  Serialized atoms;
  RecordWriter(atoms).write(writer.atoms());
  return {atoms.records + body.records, std::move(body.tensors)};
}

CompiledModel deserialize(std::string_view records, TensorSupplier next_tensor) {
  return RecordReader(records, next_tensor).read_model();
}

}  // namespace nybble
