// The library from many threads at once. ThreadSanitizer watches these, and fails the program if it sees a race.
#include <atomic>
#include <thread>

#include "api/sample_models.h"
#include "base/cancellation.h"
#include "base/thread_pool.h"

namespace nybble::test {
namespace {

constexpr int kThreads = 4;

void on_threads(const std::function<void(int)>& work) {
  std::vector<std::jthread> threads(kThreads);
  for (int i = 0; i < kThreads; ++i) threads[i] = std::jthread(work, i);
}

// Cancels from another thread, and says whether the work threw Cancelled. Work that ends first is tried again.
template <class Cancellable>
bool gets_cancelled(Cancellable& target, const std::function<void()>& work) {
  const std::jthread canceller([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::this_thread::sleep_for(std::chrono::microseconds(300));
      target.cancel();
    }
  });
  try {
    for (int attempt = 0; attempt < 1000; ++attempt) work();
  } catch (const Cancelled& error) {
    EXPECT_THAT(error.what(), testing::StartsWith("the model in memory: the run was cancelled"));
    return true;
  }
  return false;
}

using Threads = Api;

TEST_F(Threads, ThePoolOrdersItsTasksBetweenTheCallersWork) {
  on_threads([](int) {
    std::vector<int> counts(64);
    for (int round = 1; round <= 100; ++round) {
      parallel_for(3, std::ssize(counts), [&](int64_t task, int) {
        ++counts[task];
        if (task == 0) std::this_thread::yield();
      });
      ASSERT_EQ(counts, std::vector<int>(counts.size(), round));
    }
  });
}

TEST_F(Threads, ThePoolStartsNoTaskAfterACancel) {
  for (const int threads : {1, 3}) {
    Cancellation cancellation;
    std::atomic<int> started = 0;
    const auto work = [&] {
      parallel_for(threads, 1000, [&](int64_t, int) {
        ++started;
        cancellation.cancel();
      });
    };
    EXPECT_THROW(cancellation.run("work", work), Cancelled);
    EXPECT_LE(started, threads);
    work();
    EXPECT_GT(started, 1000) << "a cancel outside a run has no effect";
  }
}

TEST_F(Threads, SessionsAndTheirClonesAgreeToTheBit) {
  const auto inputs = [](int run) {
    std::vector<NamedTensor> tensors = {{"x", rows(1 + run * 7)}};
    if (run % 2 == 1) tensors.push_back({"bias", blank(1).reshaped({kWidth})});
    return tensors;
  };
  for (const int bits : {0, 4}) {
    Session alone = load({.bits = bits, .threads = 1}).session();
    std::vector<std::vector<float>> want(6);
    for (int run = 0; run < std::ssize(want); ++run) want[run] = floats(alone.run(inputs(run))["y"]);

    // The first runs race to compile the variant that takes the optional input, and the clones are of a running
    // session.
    const Model model = load({.bits = bits});
    Session original = model.session({.threads = 3});
    on_threads([&](int thread) {
      for (int round = 0; round < 2; ++round) {
        Session own = thread % 2 == 0 ? model.session({.threads = 2}) : original.clone();
        Session& session = thread == 0 ? original : own;
        for (int run = std::ssize(want) - 1; run >= 0; --run)
          EXPECT_EQ(floats(session.run(inputs(run))["y"]), want[run]);
      }
    });
  }
}

TEST_F(Threads, TheLastSessionToEndFreesTheModel) {
  std::vector<Session> sessions;
  sessions.push_back(load().session());
  while (sessions.size() < kThreads) sessions.push_back(sessions[0].clone());
  const std::vector<float> want = floats(sessions[0].run({{"x", rows(3)}})["y"]);
  on_threads([&](int thread) {
    Session session = std::move(sessions[thread]);
    EXPECT_EQ(floats(session.run({{"x", rows(3)}})["y"]), want);
  });
}

TEST_F(Threads, ACancelledSessionRunsAgainAndOthersGoOn) {
  const Chain chain(40, kWidth);
  const std::vector<NamedTensor> inputs = {{"x", rows(64)}};
  const Model model = chain.load();
  const std::vector<float> want = floats(model.session().run(inputs)[0]);
  on_threads([&](int thread) {
    Session session = model.session({.threads = 1 + thread % 2});
    for (int round = 0; round < 3; ++round) {
      if (thread < 2) {
        EXPECT_TRUE(gets_cancelled(session, [&] { EXPECT_EQ(floats(session.run(inputs)[0]), want); }));
      }
      EXPECT_FALSE(session.cancel());
      EXPECT_EQ(floats(session.run(inputs)[0]), want);
    }
  });
}

TEST_F(Threads, ACancelDuringACompileLeavesTheModelUsable) {
  std::optional<Session> session;
  bool cancels = false;
  const Model model = Model::load(std::as_bytes(std::span(file_)), {}, [&](const std::string&) {
    if (std::exchange(cancels, false)) session->cancel();
    return std::optional(std::as_bytes(std::span(weights_)));
  });
  session = model.session();
  const std::vector<NamedTensor> inputs = {{"x", rows(2)}, {"bias", blank(1).reshaped({kWidth})}};
  cancels = true;
  EXPECT_THROW(session->run(inputs), Cancelled);
  EXPECT_EQ(floats(session->run(inputs)["y"]), floats(load().session().run(inputs)["y"]));
}

TEST_F(Threads, SessionsShareTheTunerAndDequantisedCopiesEvenWhenCancelled) {
  const Chain chain(8, kWidth);
  const std::vector<NamedTensor> inputs = {{"x", rows(48)}};
  Options options = {.bits = 4, .precision = Precision::high, .threads = 2};
  const std::vector<float> want = floats(chain.load(options).session().run(inputs)[0]);
  options.memory = MemoryMode::high;
  options.tune = TuneMode::quick;
  options.tune_budget = 0.2;
  const Model model = chain.load(options);
  on_threads([&](int thread) {
    Session session = model.session();
    if (thread < 2) {
      EXPECT_TRUE(gets_cancelled(session, [&] { session.run(inputs); }));
    }
    EXPECT_EQ(floats(session.run(inputs)[0]), want);
  });
}

TEST_F(Threads, ALanguageModelsSessionCanBeCancelled) {
  const SmallLlama llama;
  Session session = llama.load({.threads = 2, .chunk = 16}).session();
  const std::vector<NamedTensor> inputs = {{"input_ids", SmallLlama::input_ids(2, 300)}};
  const std::vector<float> want = floats(session.clone().run(inputs)[0]);
  EXPECT_TRUE(gets_cancelled(session, [&] { session.run(inputs); }));
  EXPECT_EQ(floats(session.run(inputs)[0]), want);
}

TEST_F(Threads, ACancelledDecoderLeavesItsSequenceAsItWas) {
  const SmallLlama llama;
  const Model model = llama.load({.threads = 2, .chunk = 16});
  Decoder decoder(model);
  Sequence prefix(model);
  decoder.advance(prefix, SmallLlama::tokens(100, 1));
  Sequence sequence = prefix.fork();
  const std::vector<float> want = floats(decoder.advance(sequence, SmallLlama::tokens(300, 2)));
  for (int round = 0; round < 3; ++round) {
    EXPECT_TRUE(gets_cancelled(decoder, [&] {
      sequence = prefix.fork();
      decoder.advance(sequence, SmallLlama::tokens(600, 3));
    }));
    EXPECT_EQ(sequence.tokens(), prefix.tokens());
    EXPECT_EQ(floats(decoder.advance(sequence, SmallLlama::tokens(300, 2))), want);
  }
}

TEST_F(Threads, ForksOfASequenceGoTheirOwnWays) {
  const SmallLlama llama;
  const Model model = llama.load({.threads = 2});
  Decoder decoder(model);
  // One whole page and a part of one. The odd threads cut back into the first.
  const auto go_on = [](Decoder& own, Sequence& sequence, int thread) {
    if (thread % 2 == 1) sequence.truncate(200);
    for (int step = 0; step < 5; ++step) own.advance(sequence, SmallLlama::tokens(3, thread + step));
    return floats(own.advance(sequence, {1}));
  };
  const auto prefix = [&] {
    Sequence sequence(model);
    decoder.advance(sequence, SmallLlama::tokens(300, 1));
    return sequence;
  };
  std::vector<std::vector<float>> want;
  for (int thread = 0; thread < kThreads; ++thread) {
    Sequence sequence = prefix();
    want.push_back(go_on(decoder, sequence, thread));
  }
  ASSERT_NE(want[0], want[2]);
  for (int round = 0; round < 5; ++round) {
    // No one else holds the pages, so the last thread to write to each takes it over.
    std::vector<Sequence> forks;
    forks.push_back(prefix());
    while (forks.size() < kThreads) forks.push_back(forks[0].fork());
    on_threads([&](int thread) {
      Decoder own = decoder.clone();
      EXPECT_EQ(go_on(own, forks[thread], thread), want[thread]);
    });
  }
}

#ifdef NYBBLE_TEXT
TEST_F(Threads, GenerationsShareStepsAndKeepTheirBits) {
  const SmallLlama llama;
  const Model model = llama.load({.threads = 2, .chunk = 16});
  const auto tokens_of = [](const LanguageModel& language_model, int text) {
    const GenerateOptions options = {.max_tokens = 20, .temperature = 1, .seed = text, .ignore_eos = true};
    language_model.stream_from_tokens({1, 2}, options).next();
    return language_model.generate_from_tokens(SmallLlama::tokens(5 + text * 30, text % 2), options).token_ids;
  };
  std::vector<std::vector<TokenId>> want(size_t{3} * kThreads);
  for (int text = 0; text < std::ssize(want); ++text) want[text] = tokens_of(LanguageModel(model), text);
  const LanguageModel shared(model);
  on_threads([&](int thread) {
    for (int text = thread; text < std::ssize(want); text += kThreads) EXPECT_EQ(tokens_of(shared, text), want[text]);
  });
}
#endif

TEST_F(Threads, KernelsMayBeCalledAtOnce) {
  const Tensor x = rows(300);
  const auto gradient = [&](int threads) {
    const Tensor inverse = Tensor::zeros(DType::float32, {300});
    const Tensor dscale = blank(1);
    const Tensor y = blank(300);
    ops::rms_norm({.x = x, .y = y, .inverse_deviation = inverse}, {threads});
    ops::rms_norm_backward({.dy = y, .x = x, .inverse_deviation = inverse, .dx = y, .dscale = dscale}, {threads});
    return floats(dscale);
  };
  const std::vector<float> want = gradient(1);
  on_threads([&](int thread) { EXPECT_EQ(gradient(thread + 1), want); });
}

}  // namespace
}  // namespace nybble::test
