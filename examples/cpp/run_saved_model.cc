// Calls a SavedModel, written by Tensormill or by TensorFlow, whose default signature has one input of real numbers.
//
//     run_saved_model FOLDER/model 0.5 0.1
#include <tensormill/tensormill.h>

#include <cstdio>
#include <exception>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace tf = tensormill::client;

namespace {

double parse_number(const std::string& text) {
  std::istringstream stream(text);
  double number = 0;
  if (!(stream >> number) || !stream.eof()) throw std::invalid_argument("'" + text + "' is not a number");
  return number;
}

void run(const std::string& folder, const std::vector<double>& numbers) {
  const tf::SavedModel model(folder);
  const tf::SignatureRunner predict = model.signature("serving_default");
  if (predict.inputs().size() != 1) throw std::invalid_argument("The signature must have one input");

  const auto& input = predict.inputs().front();
  const tf::Tensor batch = tf::tensor({numbers}, input.tensor.dtype());  // Of one example.
  for (const auto& [name, value] : predict({{input.name, batch}})) {
    std::printf("%s: %s\n", name.c_str(), tf::to_string(value).c_str());
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fprintf(stderr, "Usage: run_saved_model FOLDER NUMBER...\n");
    return 2;
  }
  try {
    std::vector<double> numbers;
    for (int i = 2; i < argc; ++i) numbers.push_back(parse_number(argv[i]));
    run(argv[1], numbers);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
