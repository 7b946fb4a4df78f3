#include "nybble/c_api.h"

#include <cstddef>
#include <thread>

#include "api/sample_models.h"

namespace nybble::test {
namespace {

using testing::HasSubstr;

// The layouts that compiled programs depend on.
static_assert(sizeof(void*) != 8 || (sizeof(nybble_tensor) == 40 && offsetof(nybble_tensor, data) == 32));
static_assert(offsetof(nybble_window, groups) == 64 && offsetof(nybble_window, channels_last) == 72);

template <class T, void (*Free)(T*)>
struct Handle {
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { Free(get); }

  T* get = nullptr;
};

using COptions = Handle<nybble_options, nybble_options_free>;
using CModel = Handle<nybble_model, nybble_model_free>;
using CSession = Handle<nybble_session, nybble_session_free>;
using CTensors = Handle<nybble_tensors, nybble_tensors_free>;
using CMatrix = Handle<nybble_matrix, nybble_matrix_free>;

nybble_tensor c_view(const Tensor& tensor, const char* name = nullptr) {
  return {name, static_cast<int32_t>(tensor.dtype()), tensor.shape().size(), tensor.shape().data(),
          tensor.mutable_data()};
}

class CApi : public Api {
 protected:
  CApi() {
    EXPECT_EQ(nybble_options_create(&options_.get), NYBBLE_OK);
    EXPECT_EQ(nybble_options_set(options_.get, "bits", "4"), NYBBLE_OK);
  }

  static const void* open_weights(void* context, const char* path, size_t* size) {
    *size = kWeightBytes;
    return std::string_view(path) == "weights.bin" ? static_cast<CApi*>(context)->weights_.data() : nullptr;
  }

  void open_session() {
    ASSERT_EQ(nybble_model_load_bytes(file_.data(), file_.size(), open_weights, this, options_.get, &model_.get),
              NYBBLE_OK);
    ASSERT_EQ(nybble_session_create(model_.get, nullptr, &session_.get), NYBBLE_OK);
  }

  COptions options_;
  CModel model_;
  CSession session_;
};

TEST_F(CApi, RunsAsTheCppInterfaceDoes) {
  open_session();
  const Tensor x = rows(3);
  const Model twin = load({.bits = 4});
  const std::vector<float> want = floats(twin.session().run({{"x", x}})["hidden"]);
  EXPECT_EQ(nybble_model_weight_bytes(model_.get), twin.weight_bytes());

  const nybble_tensor* const port = nybble_tensors_at(nybble_model_inputs(model_.get), 0);
  EXPECT_STREQ(port->name, "x");
  EXPECT_EQ(Shape(port->shape, port->shape + port->rank), (Shape{-1, kWidth}));
  EXPECT_STREQ(nybble_tensors_at(nybble_model_optional_inputs(model_.get), 0)->name, "bias");
  const nybble_tensor input = c_view(x, "x");
  int64_t peak = 0;
  EXPECT_EQ(nybble_model_peak_bytes(model_.get, &input, 1, &peak), NYBBLE_OK);
  EXPECT_EQ(peak, twin.peak_bytes({{"x", x.shape()}}));

  nybble_model_free(std::exchange(model_.get, nullptr));
  CTensors outputs;
  ASSERT_EQ(nybble_session_run(session_.get, &input, 1, &outputs.get), NYBBLE_OK);
  EXPECT_EQ(nybble_tensors_count(outputs.get), 2);
  EXPECT_EQ(nybble_tensors_find(outputs.get, "absent"), nullptr);
  const auto* const got = static_cast<const float*>(nybble_tensors_find(outputs.get, "hidden")->data);
  EXPECT_EQ(std::vector<float>(got, got + want.size()), want);

  const Tensor filled = blank(3);
  const nybble_tensor output = c_view(filled, "hidden");
  ASSERT_EQ(nybble_session_run_into(session_.get, &input, 1, &output, 1), NYBBLE_OK);
  EXPECT_EQ(floats(filled), want);
}

TEST_F(CApi, ListsMetadata) {
  // Protobuf fields may follow the others: producer_name, and one of metadata_props.
  file_ += "\x12\x02me\x72\x06\x0a\x01k\x12\x01v";
  open_session();
  std::map<std::string, std::string> listed;
  const char* key = nullptr;
  const char* value = nullptr;
  while (nybble_model_metadata(model_.get, listed.size(), &key, &value) == NYBBLE_OK && key != nullptr)
    listed[key] = value;
  EXPECT_EQ(value, nullptr);
  EXPECT_THAT(listed, testing::IsSupersetOf({testing::Pair("producer", "me"), testing::Pair("property.k", "v")}));
}

TEST_F(CApi, FailuresAreCodesWithMessages) {
  const auto message = [](nybble_status status) { return status == NYBBLE_ERROR ? nybble_last_error() : "no error"; };
  EXPECT_THAT(message(nybble_options_set(options_.get, "colour", "red")), HasSubstr("no option 'colour'"));
  EXPECT_THAT(message(nybble_options_set(options_.get, "bits", "few")), HasSubstr("a whole number"));
  EXPECT_THAT(message(nybble_options_set(nullptr, "bits", "4")), HasSubstr("NULL"));

  auto* absent = reinterpret_cast<nybble_model*>(this);
  EXPECT_THAT(message(nybble_model_load("absent.onnx", nullptr, &absent)), HasSubstr("absent.onnx"));
  EXPECT_EQ(absent, nullptr);
  EXPECT_THAT(message(nybble_model_load_bytes(file_.data(), file_.size(), nullptr, nullptr, nullptr, &absent)),
              HasSubstr("weights.bin"));

  open_session();
  const Tensor x = rows(1);
  CTensors outputs;
  nybble_tensor input = c_view(x, "x");
  input.dtype = 99;
  EXPECT_THAT(message(nybble_session_run(session_.get, &input, 1, &outputs.get)), HasSubstr("dtype is 99"));
  input = c_view(x);
  EXPECT_THAT(message(nybble_session_run(session_.get, &input, 1, &outputs.get)), HasSubstr("NULL"));
  EXPECT_THAT(message(nybble_session_run(session_.get, nullptr, 0, &outputs.get)), HasSubstr("'x'"));
  EXPECT_EQ(message(nybble_generate(model_.get, "a", nullptr, nullptr, nullptr, nullptr)), nybble_last_error());
  std::thread([] { EXPECT_STREQ(nybble_last_error(), ""); }).join();
}

TEST_F(CApi, ACallbacksExceptionDoesNotCross) {
  const nybble_file_callback throws = [](void*, const char*, size_t*) -> const void* { throw 1; };
  EXPECT_EQ(nybble_model_load_bytes(file_.data(), file_.size(), throws, nullptr, nullptr, &model_.get),
            NYBBLE_INTERNAL_ERROR);
}

TEST_F(CApi, KernelsGiveTheCppInterfacesBits) {
  const Tensor weights = Tensor::from(weights_, {kWidth, kWidth});
  const auto twin = ops::QuantizedMatrix::from_floats(weights);
  const nybble_tensor c_weights = c_view(weights);
  CMatrix matrix;
  ASSERT_EQ(nybble_matrix_from_floats(&c_weights, options_.get, &matrix.get), NYBBLE_OK);

  const Tensor x = rows(2);
  const Tensor y = blank(2);
  const nybble_tensor c_x = c_view(x);
  const nybble_tensor c_y = c_view(y);
  ASSERT_EQ(nybble_linear(&c_x, matrix.get, nullptr, &c_y, nullptr), NYBBLE_OK);
  EXPECT_EQ(floats(y), floats(ops::linear({x, twin})));

  const Tensor indices = Tensor::from<int32_t>({7, 0}, {2});
  const nybble_tensor c_indices = c_view(indices);
  ASSERT_EQ(nybble_gather(matrix.get, &c_indices, &c_y, nullptr), NYBBLE_OK);
  EXPECT_EQ(floats(y), floats(ops::gather({twin, indices})));

  const Tensor want = blank(2);
  ops::rms_norm({.x = x, .y = want, .epsilon = 0.5f});
  ASSERT_EQ(nybble_rms_norm(&c_x, nullptr, nullptr, 0.5f, &c_y, nullptr, nullptr), NYBBLE_OK);
  EXPECT_EQ(floats(y), floats(want));
  EXPECT_EQ(nybble_conv2d(&c_x, matrix.get, nullptr, nullptr, &c_y, nullptr), NYBBLE_ERROR);
}

TEST_F(CApi, AWindowReachesTheConvolution) {
  const Tensor weights = Tensor::from(waves(int64_t{6} * 16 * 6), {6, 16, 3, 2});
  const Tensor x = Tensor::from(waves(int64_t{32} * 63), {1, 7, 9, 32});
  const Tensor want = ops::conv2d({.x = x,
                                   .weights = ops::QuantizedMatrix::from_floats(weights),
                                   .strides = {2, 1},
                                   .pads = {1, 0, 2, 3},
                                   .dilations = {1, 2},
                                   .groups = 2,
                                   .channels_last = true});
  const Tensor y = Tensor::zeros(DType::float32, want.shape());
  const nybble_tensor views[] = {c_view(weights), c_view(x), c_view(y)};
  const nybble_window window = {{2, 1}, {1, 0, 2, 3}, {1, 2}, 2, 1};
  CMatrix matrix;
  ASSERT_EQ(nybble_matrix_from_floats(&views[0], nullptr, &matrix.get), NYBBLE_OK);
  ASSERT_EQ(nybble_conv2d(&views[1], matrix.get, nullptr, &window, &views[2], nullptr), NYBBLE_OK);
  EXPECT_EQ(floats(y), floats(want));
}

TEST(CQuantize, TakesABudget) {
  const TemporaryFolder folder;
  const std::string output = folder.path() / "m.nyb";
  COptions options;
  ASSERT_EQ(nybble_options_create(&options.get), NYBBLE_OK);
  ASSERT_EQ(nybble_options_set(options.get, "size", "1"), NYBBLE_OK);
  EXPECT_NE(nybble_quantize(NYBBLE_SAVED_V1 "/onnx.nyb", output.c_str(), options.get), NYBBLE_OK);
  EXPECT_THAT(nybble_last_error(), HasSubstr("the least that would do"));
  ASSERT_EQ(nybble_options_set(options.get, "size", "1M"), NYBBLE_OK);
  EXPECT_EQ(nybble_quantize(NYBBLE_SAVED_V1 "/onnx.nyb", output.c_str(), options.get), NYBBLE_OK);
  EXPECT_LE(Model::load(output).weight_bytes(), 1'000'000);
}

}  // namespace
}  // namespace nybble::test
