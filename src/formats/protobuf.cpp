#include "formats/protobuf.h"

#include <limits>
#include <protozero/pbf_reader.hpp>

#include "formats/bytes.h"

namespace nybble::protobuf {
namespace {

void require_type(const Field& field, WireType type) {
  if (field.type != type) fail_damaged(fmt::format("field {} of a record has the wrong type", field.tag));
}

std::string_view next_payload(protozero::pbf_reader& reader) {
  // protozero would keep only the low 32 bits of the length.
  const char* start = reader.data().data();
  const char* const end = start + reader.length();
  const uint64_t length = protozero::decode_varint(&start, end);
  if (length > static_cast<uint64_t>(end - start)) {
    fail_truncated(fmt::format("it is too small for a record of {} bytes, with only {} left", length, end - start));
  }
  if (length > std::numeric_limits<protozero::pbf_length_type>::max()) {
    fail("a record of {} bytes is beyond protobuf's limit. Save the model with external data.", length);
  }
  reader.skip();
  return {start, length};
}

Field next_field(protozero::pbf_reader& reader) {
  Field field{.tag = reader.tag(), .type = reader.wire_type()};
  switch (field.type) {
    case WireType::varint: field.number = reader.get_uint64(); break;
    case WireType::fixed32: field.number = reader.get_fixed32(); break;
    case WireType::fixed64: field.number = reader.get_fixed64(); break;
    default: field.payload = next_payload(reader);
  }
  return field;
}

void translating_exceptions(FunctionRef<void()> work) {
  try {
    work();
  } catch (const protozero::end_of_buffer_exception&) {
    fail_truncated("a record ends in the middle of a number");
  } catch (const protozero::exception&) {
    fail_damaged("a record is not valid protobuf");
  }
}

template <class Real>
void append_reals(const Field& field, WireType unpacked, std::vector<Real>& values) {
  if (field.type == unpacked) return values.push_back(load_unaligned<Real>(&field.number));
  const std::string_view packed = field.bytes();
  if (packed.size() % sizeof(Real) != 0) fail_damaged("a list ends in the middle of a number");
  for (size_t at = 0; at < packed.size(); at += sizeof(Real)) values.push_back(load_unaligned<Real>(&packed[at]));
}

}  // namespace

int64_t Field::integer() const {
  require_type(*this, WireType::varint);
  return static_cast<int64_t>(number);
}

float Field::real() const {
  require_type(*this, WireType::fixed32);
  return load_unaligned<float>(&number);
}

std::string_view Field::bytes() const {
  require_type(*this, WireType::length_delimited);
  return payload;
}

void Field::append_to(std::vector<int64_t>& values) const {
  if (type != WireType::length_delimited) return values.push_back(integer());
  translating_exceptions([&] {
    const char* const end = payload.data() + payload.size();
    for (const char* next = payload.data(); next != end;) {
      values.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
    }
  });
}

void Field::append_to(std::vector<float>& values) const { append_reals(*this, WireType::fixed32, values); }

void Field::append_to(std::vector<double>& values) const { append_reals(*this, WireType::fixed64, values); }

void for_each_field(std::string_view message, FunctionRef<void(const Field&)> visit) {
  translating_exceptions([&] {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) visit(next_field(reader));
  });
}

}  // namespace nybble::protobuf
