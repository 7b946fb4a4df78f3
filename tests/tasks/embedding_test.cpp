#include "generate/generation_config.h"
#include "hub/model_name.h"
#include "support/files.h"
#include "support/sources.h"
#include "tasks/embedding_recipe.h"

namespace nybble::tasks {
namespace {

using generate::GenerationConfig;
using test::fails_with;
using test::source_with;
using testing::ElementsAre;
using testing::FloatEq;
using testing::Pointwise;

TEST(Companions, OfAnEarlierReleasesSavedModelMayHoldUnknownSettings) {
  ModelSource source = source_with({{"generation_config.json", R"({"num_beams": 4, "new_rule": 1, "top_p": 0.5})"},
                                    {"sentence_bert_config.json", R"({"max_seq_length": 9, "new_rule": 1})"}});
  EXPECT_THAT([&] { GenerationConfig::load(source); }, fails_with("'new_rule'"));
  EXPECT_THAT([&] { EmbeddingRecipe::load(source, {}); }, fails_with("'new_rule'"));
  source.saved = open_model_source(NYBBLE_SAVED_V1 "/folder.nyb").saved;
  EXPECT_EQ(GenerationConfig::load(source).sampling_for({}).top_p, 0.5);
  EXPECT_EQ(EmbeddingRecipe::load(source, {}).most_tokens, 9);
}

TEST(Pooling, GivesExactValues) {
  const std::vector<float> states = {1, -8, 6, -2, 2, -4, 3, -6};
  const struct {
    Pooling pooling;
    int64_t skipped;
    std::vector<float> expected;
  } cases[] = {
      {Pooling::cls, 0, {1, -8}},        {Pooling::max, 0, {6, -2}},
      {Pooling::mean, 0, {3, -5}},       {Pooling::mean_sqrt_len, 0, {6, -10}},
      {Pooling::last_token, 0, {3, -6}}, {Pooling::weighted_mean, 0, {3.1f, -4.8f}},
      {Pooling::mean, 2, {2.5, -5}},     {Pooling::weighted_mean, 2, {18.f / 7, -36.f / 7}},
      {Pooling::max, 2, {3, -4}},        {Pooling::mean, 4, {0, 0}},
  };
  for (const auto& c : cases) {
    std::vector<float> pooled;
    pool(c.pooling, states, 2, c.skipped, pooled);
    EXPECT_THAT(pooled, Pointwise(FloatEq(), c.expected)) << static_cast<int>(c.pooling) << " from " << c.skipped;
  }
}

TEST(EmbeddingRecipe, TakesTheModelsOwnLimit) {
  const struct {
    const char* sentence_bert;
    const char* tokenizer;
    const char* config;
    int64_t expected;
  } cases[] = {
      {R"({"max_seq_length": 256})", R"({"model_max_length": 128})", R"({"max_position_embeddings": 512})", 256},
      {R"({"max_seq_length": 999})", "{}", R"({"max_position_embeddings": 512})", 512},
      {R"({"max_seq_length": null})", R"({"model_max_length": 128})", R"({"max_position_embeddings": 512})", 128},
      {"{}", R"({"model_max_length": 1000000000000000019884624838656})", R"({"max_position_embeddings": 512})", 512},
      {"{}", "{}", R"({"max_position_embeddings": 514, "model_type": "xlm-roberta"})", 512},
      {"{}", "{}", "{}", EmbeddingRecipe::kNoLimit},
  };
  for (const auto& c : cases) {
    const ModelSource source = source_with({{"sentence_bert_config.json", c.sentence_bert},
                                            {"tokenizer_config.json", c.tokenizer},
                                            {"config.json", c.config}});
    EXPECT_EQ(EmbeddingRecipe::load(source, {}).most_tokens, c.expected) << c.sentence_bert << c.tokenizer << c.config;
  }
}

TEST(EmbeddingRecipe, ReadsBothSpellingsOfPoolingAndRefusesWhatItDoesNotKnow) {
  const auto poolings = [](const std::string& modules, const std::string& config) {
    return EmbeddingRecipe::load(source_with({{"modules.json", modules}, {"p/config.json", config}}), {}).poolings;
  };
  const std::string pooling = R"([{"type": "sentence_transformers.models.Pooling", "path": "p"}])";
  EXPECT_THAT(poolings(pooling, R"({"pooling_mode_mean_tokens": true, "pooling_mode_max_tokens": true})"),
              ElementsAre(Pooling::max, Pooling::mean));
  EXPECT_THAT(poolings(pooling, R"({"pooling_mode": ["lasttoken", "cls"]})"),
              ElementsAre(Pooling::last_token, Pooling::cls));
  EXPECT_THAT([&] { poolings(pooling, R"({"pooling_mode": "median"})"); }, fails_with("p/config.json", "median"));
  EXPECT_THAT([&] { poolings(R"([{"type": "models.LSTM", "path": ""}])", "{}"); }, fails_with("'LSTM'"));
  EXPECT_THAT([&] { poolings(R"([{"type": "Pooling", "path": "q"}])", "{}"); }, fails_with("q/config.json is missing"));
  EXPECT_THAT([&] { poolings(R"([{"type": "Pooling", "path": "../p"}])", "{}"); }, fails_with("inside the model's"));
}

}  // namespace
}  // namespace nybble::tasks
