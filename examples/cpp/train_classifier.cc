// Trains a small network to tell three spirals apart, and writes a checkpoint and a SavedModel.
//
//     train_classifier FOLDER
#include <tensormill/tensormill.h>

#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

namespace tf = tensormill::client;
namespace ops = tf::ops;

namespace {

constexpr int kClasses = 3;

struct Examples {
  tf::Tensor points;
  tf::Tensor labels;
};

Examples spirals(int count) {
  std::vector<float> points;
  std::vector<int> labels;
  for (int i = 0; i < count; ++i) {
    const float radius = 0.1F + 0.9F * static_cast<float>(i) / static_cast<float>(count);
    const float angle = 5 * radius + 2.094F * static_cast<float>(i % kClasses);
    points.insert(points.end(), {radius * std::cos(angle), radius * std::sin(angle)});
    labels.push_back(i % kClasses);
  }
  return {tf::tensor(points).reshaped({count, 2}), tf::tensor(labels)};
}

tf::Output dense(const tf::Graph& graph, const std::string& name, tf::Output x, int64_t units) {
  const tf::NameScope scope(graph, name);
  const tf::Variable kernel(graph, "kernel", {x.shape()[1], units}, tf::glorot_uniform(/*seed=*/1));
  const tf::Variable bias(graph, "bias", {units}, tf::zeros());
  return ops::MatMul(x, kernel) + bias;
}

void train(const std::string& folder) {
  const tf::Graph graph;
  const tf::Output points = graph.placeholder("points", tf::DType::kFloat32, {tf::kUnknown, 2});
  const tf::Output labels = graph.placeholder("labels", tf::DType::kInt32, {tf::kUnknown});

  const tf::Output hidden = ops::Relu(dense(graph, "hidden", points, 64));
  const tf::Output logits = dense(graph, "logits", hidden, kClasses);
  const tf::Output classes = ops::ArgMax(logits, 1, {.output_type = tf::DType::kInt32});
  const tf::Output accuracy = ops::Mean(ops::Cast(ops::Equal(classes, labels), tf::DType::kFloat32), 0);
  const tf::Output loss = ops::Mean(ops::SparseSoftmaxCrossEntropyWithLogits(logits, labels).loss, 0);
  tf::Node* const update = tf::minimize(loss, tf::Adam{.learning_rate = 0.02});
  const tf::Saver saver(graph);

  const tf::Session session(graph);
  session.initialize();
  const Examples training = spirals(300);
  const tf::Step step = session.prepare({.feeds = {points, labels}, .targets = {update}});
  for (int i = 0; i < 1000; ++i) step(training.points, training.labels);

  const Examples test = spirals(200);
  const auto [test_loss, test_accuracy] = session.run({loss, accuracy}, {{points, test.points}, {labels, test.labels}});
  std::printf("Test loss %.3f, accuracy %.1f%%\n", test_loss.number(), 100 * test_accuracy.number());

  tf::write_saved_model(folder + "/model", session, {{"points", points}},
                        {{"classes", classes}, {"probabilities", ops::Softmax(logits)}});
  saver.save(session, folder + "/checkpoint-1000");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "Usage: train_classifier FOLDER\n");
    return 2;
  }
  try {
    train(argv[1]);
  } catch (const tf::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
