// Small files for tests, built in memory.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <memory>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file_opener.h"
#include "formats/npy.h"
#include "support/files.h"

namespace nybble::test {

// On the heap at its exact size, so that the sanitizer sees any read past its end.
inline Blob blob(std::string_view content, std::string name = "sample") {
  const auto bytes = std::make_shared<std::vector<char>>(content.begin(), content.end());
  return {std::move(name), std::as_bytes(std::span(*bytes)), bytes};
}

inline FileOpener opener(const std::map<std::string, std::string>& files) {
  return [files](const std::string& path) -> std::optional<Blob> {
    if (!files.contains(path)) return std::nullopt;
    return blob(files.at(path), path);
  };
}

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

inline std::string npy_file(const Tensor& tensor) {
  return npy_header(tensor.dtype(), tensor.shape())
      .append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
}

inline std::string safetensors_file(const std::string& header, const std::string& data) {
  return bytes_of<uint64_t>({header.size()}) + header + data;
}

// Holds one float32 scalar.
inline std::string safetensors_file(const std::string& name, float value) {
  return safetensors_file(R"({")" + name + R"(":{"dtype":"F32","shape":[],"data_offsets":[0,4]}})",
                          bytes_of<float>({value}));
}

// One protobuf field. A message is its fields, joined with +.
inline std::string field(uint32_t tag, const std::string& payload) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_string(tag, payload);
  return bytes;
}

inline std::string field(uint32_t tag, int64_t number) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_int64(tag, number);
  return bytes;
}

// A TensorProto, up to its values.
inline std::string tensor_head(const std::string& name, int type_code, const Shape& shape) {
  std::string bytes;
  for (const int64_t size : shape) bytes += field(1, size);
  return bytes + field(2, type_code) + field(8, name);
}

inline std::string onnx_file(const std::string& graph) {
  return field(1, 8) + field(7, graph) + field(8, field(2, 17));
}

// `read` takes a Blob.
template <class Read>
void expect_cuts_refused(std::string_view file, const std::vector<size_t>& lengths, const Read& read) {
  for (const size_t length : lengths) {
    EXPECT_THAT([&] { read(blob(file.substr(0, length), "cut")); },
                fails_with("cut: ", length == 0 ? "empty" : "truncated"))
        << length << " of " << file.size() << " bytes";
  }
}

template <class Read>
void expect_every_cut_refused(std::string_view file, const Read& read) {
  for (size_t length = 0; length < file.size(); ++length) expect_cuts_refused(file, {length}, read);
}

// With any one byte changed, `read` may succeed or throw an Error, but nothing else.
template <class Read>
void expect_damage_survived(const std::string& file, const Read& read) {
  int refusals = 0;
  for (size_t at = 0; at < file.size(); ++at) {
    for (const int flip : {0x01, 0x40, 0xFF}) {
      std::string damaged = file;
      damaged[at] = static_cast<char>(damaged[at] ^ flip);
      try {
        read(blob(damaged));
      } catch (const Error&) {
        ++refusals;
      }
    }
  }
  EXPECT_GT(refusals, 0);
}

}  // namespace nybble::test
