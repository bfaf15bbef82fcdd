#include "models/saved_model.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/file_system.h"
#include "graph/expression.h"
#include "graph/scope.h"
#include "models/saved_model_files.h"
#include "models/saved_model_writer.h"
#include "temporary_directory.h"

namespace tensormill {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;

Tensor pair_of(double value) { return Tensor::filled(DType::kFloat32, {2}, value); }

// y = x * w + b, with one variable of each kind, and a note that the init op reads from an asset.
class SavedModelTest : public InTemporaryDirectory {
 protected:
  void SetUp() override {
    InTemporaryDirectory::SetUp();
    folder = path("model");
    const Output x = source("Placeholder", DType::kFloat32, {2});
    const Output w = source("VariableV2", DType::kFloat32, {2});
    const Output b = source("VarHandleOp", DType::kFloat32, {2});
    const Output note = source("VariableV2", DType::kString, Shape::scalar());
    const Output asset = constant(*graph, Tensor::scalar(path("note.txt")));
    replace_file(path("note.txt"), "hello");

    const Output y = x * w + apply("ReadVariableOp", {b}, {{"dtype", DType::kFloat32}});
    model.signatures[kDefaultSignature] = make_signature({{"x", x}}, {{"y", y}, {"note", note}});
    model.init_op = apply("Assign", {note, apply("ReadFile", {asset})}).node;
    model.assets = {asset};
    initializers = {apply("Assign", {w, constant(*graph, pair_of(3))}).node,
                    &create_node(*graph, "AssignVariableOp", {b, constant(*graph, pair_of(1))}),
                    apply("Assign", {note, constant(*graph, Tensor::scalar<std::string>(""))}).node};
  }

  Output source(const char* op, DType dtype, const Shape& shape) const {
    return create_node(*graph, op, {}, {{"dtype", dtype}, {"shape", shape}}).output(0);
  }

  void write() {
    session.run(*session.prepare({.targets = initializers}), {});
    write_saved_model(folder, session, *graph, model);
    remove_file(path("note.txt"));
  }

  std::string folder;
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  Session session{graph};
  ModelExport model;
  std::vector<Node*> initializers;
};

TEST_F(SavedModelTest, RunsBySignatureAfterTheModelIsGone) {
  write();
  const SignatureRunner runner = SavedModel(folder).signature();
  const NamedTensors results = runner({{"x", pair_of(2)}});
  EXPECT_EQ(results.at("y"), pair_of(7));
  EXPECT_EQ(results.at("note"), Tensor::scalar<std::string>("hello"));
}

TEST_F(SavedModelTest, IsReadWithoutRunning) {
  write();
  const MetaGraph meta_graph = read_saved_model(folder, {"serve"});
  EXPECT_EQ(meta_graph.signatures().at(kDefaultSignature).inputs.at("x").shape, Shape{2});
  EXPECT_EQ(meta_graph.assets().at(0).file_name, "note.txt");
  EXPECT_EQ(meta_graph.init_op(), model.init_op->name());
  EXPECT_GT(estimate_loaded_size(folder), InputFile(folder + "/saved_model.pb").size());
}

TEST_F(SavedModelTest, ErrorsNameTheInput) {
  write();
  const SavedModel loaded(folder);
  const auto call = [&](NamedTensors inputs) {
    return [&, inputs = std::move(inputs)] { loaded.signature()(inputs); };
  };
  EXPECT_THAT(call({}), Fails(Code::kInvalidArgument, "'x' is missing"));
  EXPECT_THAT(call({{"z", pair_of(1)}}), Fails(Code::kInvalidArgument, "no input 'z'. It has [x]"));
  EXPECT_THAT(call({{"x", Tensor::scalar(1)}}), Fails(Code::kInvalidArgument, "'x' must be float32, not int32"));
  EXPECT_THAT(call({{"x", Tensor::scalar(1.0F)}}), Fails(Code::kInvalidArgument, "'x' must have shape"));
  EXPECT_THAT([&] { loaded.signature("other"); }, Fails(Code::kNotFound, "It has [serving_default]"));
  EXPECT_THAT([&] { loaded.signature(kDefaultSignature, {"z"}); }, Fails(Code::kInvalidArgument, "no output 'z'"));
}

TEST_F(SavedModelTest, TakesDefaultsAndSparseInputsAndGivesChosenOutputs) {
  SignatureDef& signature = model.signatures[kDefaultSignature];
  signature.defaults["x"] = pair_of(4);
  TensorInfo& sparse = signature.inputs["s"];
  sparse.encoding = TensorInfo::Encoding::kSparse;
  for (int i = 0; i < 3; ++i) sparse.components.push_back({.name = source("Placeholder", DType::kInt64, {}).name()});
  write();
  const Tensor part = Tensor::scalar(int64_t{0});
  const NamedTensors results = SavedModel(folder).signature(
      kDefaultSignature, {"y"})({{"s/indices", part}, {"s/values", part}, {"s/dense_shape", part}});
  EXPECT_THAT(results, ElementsAre(Key("y")));
  EXPECT_EQ(results.at("y"), pair_of(13));
}

TEST_F(SavedModelTest, AFailedWriteLeavesNothing) {
  EXPECT_THROW(write_saved_model(folder, session, *graph, model), Error);  // The variables are uninitialised.
  EXPECT_THAT(list_directory(folder), IsEmpty());
  write();
  EXPECT_THAT([&] { write(); }, Fails(Code::kAlreadyExists, folder));
  EXPECT_TRUE(contains_saved_model(folder));
}

}  // namespace
}  // namespace tensormill
