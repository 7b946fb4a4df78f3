#include "generate/prefix_tree.h"

#include "runtime/small_llama.h"

namespace nybble::test {
namespace {

class Prefixes : public testing::Test {
 protected:
  // Reads the text by way of the tree, leaves it there, and gives how many of its tokens were reused.
  int64_t read(const Tokens& text) {
    Sequence sequence(model_);
    sequence.append(text);
    tree_->restore(sequence);
    const int64_t reused = sequence.cached();
    Logits logits(kVocabulary);
    const Advance advance = {.sequence = &sequence, .logits = logits};
    while (sequence.unread() > 0) Decoder(model_).read_chunk({&advance, 1});
    EXPECT_EQ(logits, read_afresh(model_, text));
    tree_->remember(sequence, sequence.cached(), most_bytes_);
    return reused;
  }

  void use(SharedModel model) {
    tree_.emplace(model->cache_layout());
    model_ = std::move(model);
  }

  int64_t page_bytes() const { return model_->cache_layout().page_bytes(); }
  int64_t pages() const { return tree_->bytes() / page_bytes(); }

  Tokens branch(const Tokens& text, int64_t shared, int64_t length) {
    Tokens other = random_tokens(length, generator_);
    std::copy_n(text.begin(), shared, other.begin());
    if (shared < std::min(std::ssize(text), length)) other[shared] = (text[shared] + 1) % kVocabulary;
    return other;
  }

  SharedModel model_ = load_llama({.context = 800});
  std::minstd_rand generator_{1};
  std::optional<generate::PrefixTree> tree_{std::in_place, model_->cache_layout()};
  int64_t most_bytes_ = INT64_MAX;
};

TEST_F(Prefixes, TheLongestOfAllEarlierTextsIsReused) {
  std::vector<Tokens> texts = {random_tokens(300, generator_)};
  EXPECT_EQ(read(texts[0]), 0);
  for (int round = 0; round < 30; ++round) {
    const Tokens& earlier = texts[generator_() % texts.size()];
    const int64_t shared =
        std::min(std::ssize(earlier), std::vector<int64_t>{0, 7, 255, 256, 257, 512, 800}[round % 7]);
    const Tokens text = branch(earlier, shared, std::min<int64_t>(shared + 1 + generator_() % 300, 800));
    int64_t longest = 0;
    for (const Tokens& other : texts)
      longest = std::max(longest, std::ranges::mismatch(text, other).in1 - text.begin());
    ASSERT_EQ(read(text), std::min(longest, std::ssize(text) - 1)) << round;
    texts.push_back(text);
  }
}

TEST_F(Prefixes, AGrowingTextReplacesItsLastPage) {
  const Tokens text = random_tokens(600, generator_);
  for (const int64_t length : {10, 200, 256, 300, 600}) read({text.begin(), text.begin() + length});
  EXPECT_EQ(pages(), 3);
}

TEST_F(Prefixes, TheOldestEndsGoFirst) {
  const Tokens first = random_tokens(600, generator_);
  const Tokens second = branch(first, 256, 600);
  for (const Tokens& text : {first, second, first}) read(text);
  EXPECT_EQ(pages(), 5);
  tree_->trim(4 * page_bytes());
  EXPECT_EQ(read(second), 512);
  tree_->trim(page_bytes());
  EXPECT_EQ(read(first), 256);
}

TEST_F(Prefixes, KeysFromEitherSideOfARopeSwitchStayApart) {
  use(load_llama({.context = 600}, R"(, "rope_scaling": {"type": "dynamic", "factor": 2})"));
  const Tokens text = random_tokens(400, generator_);
  read(text);
  EXPECT_EQ(read({text.begin(), text.begin() + 100}), 0);
}

TEST_F(Prefixes, AWindowThatWasFreedIsReadAgain) {
  use(load_windowed({.context = 1500}));
  const Tokens text = random_tokens(1400, generator_);
  read({text.begin(), text.begin() + 520});
  EXPECT_EQ(read(text), 520);
  EXPECT_EQ(read(branch(text, 1390, 1400)), 1390);
  // The third page's window went before that page was whole.
  EXPECT_EQ(read(branch(text, 700, 710)), 512);

  most_bytes_ = 0;
  read(text);
  EXPECT_LT(tree_->bytes(), 5 * page_bytes());
  EXPECT_EQ(read(branch(text, 1395, 1500)), 1395);
  EXPECT_EQ(read(branch(text, 300, 310)), 0);
}

}  // namespace
}  // namespace nybble::test
