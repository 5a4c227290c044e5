#include <sinter/distributed.h>
#include <sinter/safetensors.h>

#include "tests/frontend/train/training_job.h"
#include "tests/support/compare.h"
#include "tests/support/ranks.h"
#include "tests/support/temporary_folder.h"

// Compares with what make_metric_values.py stored.
namespace sinter::tests {
namespace {

using train::Average;
using train::Metric;

class MetricValues : public DeviceTest {
 protected:
  using Measure = std::function<Metric(const Tensor&, const Tensor&)>;

  Tensor stored(const std::string& name) const {
    const Tensor& value = file_.at(name);
    return (value.dtype() == f64 ? astype(value, f32) : value).to(device());
  }

  /// Pools batches of 7 and 17.
  void check(const Measure& measure, const Tensor& a, const Tensor& b,
             const Tensor& expected) const {
    train::Tally tally;
    for (const Slice& part : {Slice{0, 7}, Slice{7, 24}})
      tally.add({{"it", measure(a[part], b[part])}}, 1);
    const train::Results results = tally.results();
    const std::vector<double> found = expected.rank() == 0
                                          ? std::vector{results.values.at("it")}
                                          : results.arrays.at("it").to_vector<double>();
    EXPECT_TRUE(are_close(found, expected.to_vector<double>(), {1e-5, 1e-6}));
    EXPECT_EQ(measure(a, b).result().shape(), expected.shape());
  }

  void check_rates(const std::string& rates, const Tensor& scores, const Tensor& labels,
                   const train::ClassificationOptions& options) const {
    SCOPED_TRACE(rates);
    const Tensors rows = unstack(file_.at(rates));
    check([&](auto& a, auto& b) { return train::precision(a, b, options); }, scores, labels,
          rows[0]);
    check([&](auto& a, auto& b) { return train::recall(a, b, options); }, scores, labels, rows[1]);
    check([&](auto& a, auto& b) { return train::f_beta(a, b, 2, options); }, scores, labels,
          rows[2]);
  }

  const Safetensors file_ = load_safetensors(SINTER_METRIC_VALUES, Device::reference());
};

TEST_P(MetricValues, OfClassesAreThoseOfScikitLearn) {
  if (!is_thorough_on(device())) GTEST_SKIP() << "it compiles many kernels";
  for (const std::string kind : {"classes", "decisions"}) {
    const Tensor scores = stored(kind + "/scores");
    const Tensor labels = stored(kind + "/labels");
    for (const auto& [name, average] : {std::pair("macro", Average::macro),
                                        {"micro", Average::micro},
                                        {"weighted", Average::weighted},
                                        {"None", Average::none}}) {
      const train::ClassificationOptions options{.average = average, .ignore_index = -100};
      check_rates(kind + "/rates/" + name, scores, labels, options);
      check([&](auto& a, auto& b) { return train::auroc(a, b, options); }, scores, labels,
            stored(kind + "/auroc/" + name));
    }
    check([](auto& a, auto& b) { return train::confusion_matrix(a, b, {.ignore_index = -100}); },
          scores, labels, stored(kind + "/confusion"));
  }
  const Tensor chances = stored("decisions/scores")[{ellipsis, 0}];
  const Tensor truths = astype(stored("decisions/labels")[{ellipsis, 0}], f32);
  check_rates("binary/rates/binary", chances, truths, {});
  check([](auto& a, auto& b) { return train::auroc(expand_dims(a, 1), b); }, chances, truths,
        stored("binary/auroc"));

  const Tensor scores = stored("classes/scores");
  const Tensor labels = stored("classes/labels");
  check([](auto& a, auto& b) { return train::top_k_accuracy(a, b, 2, -100); }, scores, labels,
        stored("classes/top2"));
  check([](auto& a, auto& b) { return train::perplexity(a, b, -100); }, scores, labels,
        stored("classes/perplexity"));
  EXPECT_TRUE(fails_with([&] { train::recall(scores, labels).result(); }, {"recall"}));
  EXPECT_TRUE(fails_with([&] { train::auroc(chances, chances).result(); }, {"auroc"}));
  EXPECT_TRUE(fails_with([&] { train::precision(scores, labels[Slice{1}]); }, {"[24, 5]", "[23]"}));
}

TEST_P(MetricValues, OfTextsAndImagesAreThoseOfTorchMetrics) {
  if (!is_thorough_on(device())) GTEST_SKIP() << "it compiles many kernels";
  check([](auto& a, auto& b) { return train::token_error_rate(a, b, 0); }, stored("tokens/said"),
        stored("tokens/meant"), stored("tokens/rate"));
  const Tensor noisy = stored("images/noisy");
  const Tensor clean = stored("images/clean");
  check([](auto& a, auto& b) { return train::psnr(a, b, 255); }, noisy, clean,
        stored("images/psnr"));
  check([](auto& a, auto& b) { return train::ssim(a, b, {.range = 255}); }, noisy, clean,
        stored("images/ssim"));
  const std::vector<std::string> said{"the cat sat\u00a0on  the mat", "", "grüße aus köln",
                                      "a b c d e f g h i"};
  const std::vector<std::string> meant{"the cat sat on a mat", "nothing was heard",
                                       "grüsse aus köln", "b d"};
  EXPECT_NEAR(train::word_error_rate(said, meant).result().item<double>(),
              stored("wer").item<double>(), 1e-6);
  EXPECT_NEAR(train::char_error_rate(said, meant).result().item<double>(),
              stored("cer").item<double>(), 1e-6);
}

SINTER_ON_EVERY_DEVICE(MetricValues);

train::Metrics measure_pooled(const nn::Sequential& model, const data::Batch& batch) {
  const Tensor scores = model(batch[0]);
  return {{"loss", cross_entropy(scores, batch[1])},
          {"auroc", train::auroc(softmax(scores), batch[1])},
          {"f1", train::f_beta(scores, batch[1])},
          {"confusion", train::confusion_matrix(scores, batch[1])}};
}

/// Two ranks share the last batch as 1 and 0 samples.
TEST(PooledMetrics, CoverAWholeEpochOnAllRanksAndResume) {
  const DefaultDevice device(Device::cpu());
  const data::Shard shard{distributed::rank(), distributed::world_size()};
  const TemporaryFolder own;
  const char* shared = std::getenv("SINTER_TEST_RUN");
  seed(1);
  nn::Sequential model{nn::Linear(2, 2)};
  const data::Dataset samples = points().slice(0, 17);
  const train::Metrics whole = measure_pooled(model, samples.batch(17).get(0));
  const auto expect_whole = [&](const train::Values& values, const train::Arrays& arrays) {
    for (const char* name : {"loss", "auroc", "f1"})
      EXPECT_NEAR(values.at(name), whole.at(name).result().item<double>(), 1e-6) << name;
    EXPECT_TRUE(is_close(arrays.at("confusion"), whole.at("confusion").result(), {}));
  };
  // The first run stops within the epoch. Neither changes the model.
  for (const bool stops : {true, false}) {
    optim::Optimizer optimizer(model, optim::SGD{0.0});
    data::Loader loader(samples, {.batch_size = 8 / shard.count, .shard = shard});
    data::Loader validation(samples, loader.options());
    train::Trainer trainer(model, optimizer, measure_pooled);
    if (stops) trainer.stop();
    const train::Report last =
        trainer
            .fit(loader, validation,
                 {.monitor = "f1",
                  .checkpoint = (shared != nullptr ? shared : own.path()) / "run",
                  .quiet = true})
            .last;
    ASSERT_EQ(last.step, stops ? 0 : 3);
    if (stops) continue;
    expect_whole(last.training, last.training_arrays);
    expect_whole(last.validation, last.validation_arrays);
  }
  if (shared != nullptr) return;
  const auto compiled =
      compile([&](const data::Batch& batch) { return train::f_beta(model(batch[0]), batch[1]); });
  EXPECT_TRUE(is_close(compiled(samples.batch(17).get(0)).result(), whole.at("f1").result(), {}));
  const TemporaryFolder folder;
  if (!has_mpirun(folder.path())) GTEST_SKIP() << "no mpirun";
  const Outcome outcome =
      run_in(folder.path(), own_tests("SINTER_TEST_RUN=. " + two_ranks, "PooledMetrics.*"));
  EXPECT_EQ(outcome.status, 0) << outcome.output << outcome.errors;
  EXPECT_TRUE(std::filesystem::exists(folder / "run"));
}

}  // namespace
}  // namespace sinter::tests
