// Protobuf messages, field by field. Whatever the bytes, the only outcome besides success is an Error.
#pragma once

#include <cstdint>
#include <protozero/types.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace nybble::protobuf {

using WireType = protozero::pbf_wire_type;

// The accessors throw unless the field was written with the matching wire type.
struct Field {
  int64_t integer() const;
  float real() const;
  std::string_view bytes() const;
  std::string string() const { return std::string(bytes()); }

  // A repeated number comes packed, or as one field for each value, or both.
  void append_to(std::vector<int64_t>& values) const;
  void append_to(std::vector<float>& values) const;
  void append_to(std::vector<double>& values) const;

  uint32_t tag = 0;
  WireType type = WireType::varint;
  uint64_t number = 0;       // A varint's value, or the bits of a fixed-width one.
  std::string_view payload;  // When length-delimited.
};

void for_each_field(std::string_view message, FunctionRef<void(const Field&)> visit);

}  // namespace nybble::protobuf
