// Building, reading, importing and differentiating graphs, with their loops and functions.
#include <limits>
#include <random>
#include <set>
#include <tuple>

#include "c_api/fixture.h"

namespace tensormill::c_api {
namespace {

class CGraphs : public WithGraph {
 protected:
  ~CGraphs() override { TF_DeleteImportGraphDefOptions(import_options); }

  void import(const std::string& bytes) {
    const TF_Buffer buffer = view_of(bytes);
    TF_GraphImportGraphDef(graph, &buffer, import_options, status);
  }

  TF_Output named(const char* name) { return {TF_GraphOperationByName(graph, name), 0}; }

  // The GraphDef of y = x * 3. `graph` is then a new one.
  std::string tripler() {
    add("Mul", {placeholder("x"), constant(scalar(3), "three")}, {}, "y");
    std::string bytes = graph_def();
    graph = new_graph();
    return bytes;
  }

  // The function of `count` floats that `body` builds.
  std::shared_ptr<TF_Function> function(const char* name, int count,
                                        const std::function<TF_Output(const std::vector<TF_Output>&)>& body) {
    TF_Graph* const outer = std::exchange(graph, new_graph());
    std::vector<TF_Output> inputs;
    for (int i = 0; i < count; ++i) inputs.push_back(placeholder());
    const TF_Output result = body(inputs);
    TF_Function* made = TF_GraphToFunction(std::exchange(graph, outer), name, 0, -1, nullptr, count, inputs.data(), 1,
                                           &result, nullptr, nullptr, nullptr, status);
    EXPECT_TRUE(ok());
    return {made, TF_DeleteFunction};
  }

  // What `step` makes of x, applied until it reaches `limit`.
  TF_Output repeat(TF_Output x, float limit, const std::function<TF_Output(TF_Output)>& step, const char* name) {
    TF_WhileParams loop = TF_NewWhile(graph, &x, 1, status);
    TF_Graph* const outer = std::exchange(graph, loop.cond_graph);
    loop.cond_output = add("Less", {loop.cond_inputs[0], constant(scalar(limit))});
    graph = loop.body_graph;
    loop.body_outputs[0] = step(loop.body_inputs[0]);
    graph = outer;
    loop.name = name;
    TF_Output result{};
    TF_FinishWhile(&loop, status, &result);
    if (!ok()) throw std::runtime_error(TF_Message(status));
    return result;
  }

  TF_Output gradient(TF_Output y, TF_Output x) {
    TF_Output result{};
    TF_AddGradients(graph, &y, 1, &x, 1, nullptr, status, &result);
    if (!ok()) throw std::runtime_error(TF_Message(status));
    return result;
  }

  TF_ImportGraphDefOptions* import_options = TF_NewImportGraphDefOptions();
};
using CGraphsOwn = CGraphs;

TEST_F(CGraphs, EdgesCanBeFollowedBothWays) {
  const TF_Output x = placeholder("x");
  const TF_Output first = add("NoOp", {});
  EXPECT_EQ(TF_OperationOutputNumConsumers(x), 0);
  const std::vector<TF_Output> terms{x, constant(scalar(1)), x};
  const auto set = [&](TF_OperationDescription* op) {
    TF_AddInputList(op, terms.data(), 3);
    TF_AddControlInput(op, first.oper);
    TF_SetDevice(op, "/device:CPU:0");
  };
  TF_Operation* const sum = add("AddN", {}, set, "sum").oper;

  EXPECT_EQ(named("sum").oper, sum);
  EXPECT_EQ(named("none").oper, nullptr);
  EXPECT_STREQ(TF_OperationOpType(sum), "AddN");
  EXPECT_STREQ(TF_OperationDevice(sum), "/device:CPU:0");
  EXPECT_EQ(TF_OperationNumOutputs(sum), 1);
  EXPECT_EQ(TF_OperationInputListLength(sum, "inputs", status), 3);
  EXPECT_EQ(TF_OperationOutputListLength(sum, "sum", status), 1);
  EXPECT_EQ(TF_OperationInputListLength(sum, "other", status), -1);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  EXPECT_EQ(TF_OperationInputType({sum, 1}), TF_FLOAT);
  EXPECT_TRUE(TF_OperationInput({sum, 1}) == terms[1]);
  std::vector<TF_Output> inputs(TF_OperationNumInputs(sum));
  TF_OperationAllInputs(sum, inputs.data(), 3);
  EXPECT_TRUE(inputs == terms);

  TF_Input consumers[2] = {};
  EXPECT_EQ(TF_OperationOutputConsumers(x, consumers, 1), 2);
  EXPECT_EQ(consumers[0].oper, sum);
  EXPECT_EQ(consumers[1].oper, nullptr);
  TF_Operation* control = nullptr;
  EXPECT_EQ(TF_OperationGetControlInputs(sum, &control, 1), 1);
  EXPECT_EQ(control, first.oper);
  EXPECT_EQ(TF_OperationGetControlOutputs(first.oper, &control, 1), 1);
  EXPECT_EQ(control, sum);

  int count = 0;
  for (size_t position = 0; TF_GraphNextOperation(graph, &position) != nullptr;) ++count;
  EXPECT_EQ(count, 4);
  EXPECT_EQ(static_cast<int>(TF_OperationOutputType(variable(0))), 101);
}

TEST_F(CGraphs, ShapesAreInferredAndRefined) {
  const TF_Output x = placeholder();
  EXPECT_EQ(TF_GraphGetTensorNumDims(graph, x, status), -1);
  Extents dims{-1, 3};
  TF_GraphSetTensorShape(graph, x, dims.data(), 2, status);
  TF_Tensor* value = nullptr;
  EXPECT_FALSE(TF_TryEvaluateConstant(graph, add("Shape", {x}), &value, status));
  dims = {2, -1};
  TF_GraphSetTensorShape(graph, x, dims.data(), 2, status);
  TF_GraphGetTensorShape(graph, add("Neg", {x}), dims.data(), 2, status);
  EXPECT_EQ(dims, (Extents{2, 3}));
  ASSERT_TRUE(TF_TryEvaluateConstant(graph, add("Shape", {x}), &value, status));
  EXPECT_EQ(elements<int32_t>(own(value)), (std::vector{2, 3}));

  TF_GraphGetTensorShape(graph, x, dims.data(), 1, status);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  dims = {2, 4};
  TF_GraphSetTensorShape(graph, x, dims.data(), 2, status);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
}

TEST_F(CGraphs, SingleAttributesComeBack) {
  const auto set = [&](TF_OperationDescription* op) {
    const int64_t dims[] = {2, -1};
    TF_SetAttrShape(op, "shape", dims, 2);
    TF_SetAttrValueProto(op, "dtype", "\x30\x02", 2, status);
    TF_SetAttrString(op, "shared_name", "a\0b", 3);
  };
  TF_Operation* const op = add("VariableV2", {}, set).oper;
  TF_AttrMetadata metadata = TF_OperationGetAttrMetadata(op, "shared_name", status);
  EXPECT_EQ(std::tuple(metadata.is_list, metadata.list_size, metadata.type, metadata.total_size),
            std::tuple(0, -1, TF_ATTR_STRING, 3));
  std::string text = "....";
  TF_OperationGetAttrString(op, "shared_name", text.data(), 2, status);
  EXPECT_EQ(text, std::string("a\0..", 4));
  Extents dims(TF_OperationGetAttrMetadata(op, "shape", status).total_size);
  TF_OperationGetAttrShape(op, "shape", dims.data(), 2, status);
  EXPECT_EQ(dims, (Extents{2, -1}));
  TF_DataType type{};
  TF_OperationGetAttrType(op, "dtype", &type, status);
  EXPECT_EQ(type, TF_DOUBLE);
  EXPECT_EQ(bytes_from([&](auto* proto) { TF_OperationGetAttrValueProto(op, "dtype", proto, status); }), "\x30\x02");
  int64_t integer = 0;
  TF_OperationGetAttrInt(op, "dtype", &integer, status);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  TF_OperationGetAttrInt(op, "none", &integer, status);
  EXPECT_TRUE(gave(TF_NOT_FOUND, "none"));

  const TF_Output x = constant(floats({1, 2}));
  TF_Tensor* value = nullptr;
  TF_OperationGetAttrTensor(x.oper, "value", &value, status);
  EXPECT_EQ(elements(own(value)), (Floats{1, 2}));
  float real = 0;
  TF_Operation* const leaky = add("LeakyRelu", {x}, [](auto* op) { TF_SetAttrFloat(op, "alpha", 0.5F); }).oper;
  TF_OperationGetAttrFloat(leaky, "alpha", &real, status);
  EXPECT_EQ(real, 0.5F);
  unsigned char truth = 0;
  const TF_Output y = placeholder();
  TF_Operation* const product = add("MatMul", {y, y}, [](auto* op) { TF_SetAttrBool(op, "transpose_a", 7); }).oper;
  TF_OperationGetAttrBool(product, "transpose_a", &truth, status);
  EXPECT_EQ(truth, 1);

  std::set<std::string> names;
  for (int i = 0; i < TF_OperationGetNumAttrs(leaky); ++i) {
    std::string name(TF_OperationGetAttrNameLength(leaky, i), ' ');
    TF_OperationGetAttrName(leaky, i, name.data(), status);
    names.insert(name);
  }
  EXPECT_EQ(names, (std::set<std::string>{"T", "alpha"}));
}

TEST_F(CGraphs, ListAttributesComeBack) {
  const std::vector<TF_DataType> types{TF_FLOAT, TF_INT32};
  const Extents matrix{2, 3};
  TF_Operation* const queue = add("FIFOQueueV2", {}, [&](TF_OperationDescription* op) {
                                const int64_t* dims[] = {matrix.data(), nullptr};
                                const int ranks[] = {2, 0};
                                TF_SetAttrTypeList(op, "component_types", types.data(), 2);
                                TF_SetAttrShapeList(op, "shapes", dims, ranks, 2);
                              }).oper;
  std::vector<TF_DataType> read_types(2);
  TF_OperationGetAttrTypeList(queue, "component_types", read_types.data(), 2, status);
  EXPECT_EQ(read_types, types);
  const TF_AttrMetadata metadata = TF_OperationGetAttrMetadata(queue, "shapes", status);
  EXPECT_EQ(std::tuple(metadata.is_list, metadata.list_size, metadata.type, metadata.total_size),
            std::tuple(1, 2, TF_ATTR_SHAPE, 2));
  int64_t* dims[2];
  int ranks[2];
  Extents storage(2);
  TF_OperationGetAttrShapeList(queue, "shapes", dims, ranks, 2, storage.data(), 2, status);
  EXPECT_EQ(std::tuple(storage, dims[0], ranks[0], ranks[1]), std::tuple(matrix, storage.data(), 2, 0));
  TF_Buffer* proto = nullptr;
  TF_OperationGetAttrTensorShapeProtoList(queue, "shapes", &proto, 1, status);
  const TF_Output shaped = add("Placeholder", {}, [&](TF_OperationDescription* op) {
    TF_SetAttrType(op, "dtype", TF_FLOAT);
    TF_SetAttrTensorShapeProto(op, "shape", proto->data, proto->length, status);
  });
  TF_DeleteBuffer(proto);
  EXPECT_EQ(TF_GraphGetTensorNumDims(graph, shaped, status), 2);
  TF_OperationGetAttrShapeList(queue, "shapes", dims, ranks, 2, storage.data(), 1, status);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));

  const Extents axes{0, 2};
  const TF_Output squeezed =
      add("Squeeze", {placeholder()}, [&](auto* op) { TF_SetAttrIntList(op, "squeeze_dims", axes.data(), 2); });
  TF_OperationGetAttrIntList(squeezed.oper, "squeeze_dims", storage.data(), 2, status);
  EXPECT_EQ(storage, axes);
  const Floats bounds{0.5F, 1.5F};
  const TF_Output buckets =
      add("Bucketize", {shaped}, [&](auto* op) { TF_SetAttrFloatList(op, "boundaries", bounds.data(), 2); });
  Floats read_bounds(2);
  TF_OperationGetAttrFloatList(buckets.oper, "boundaries", read_bounds.data(), 2, status);
  EXPECT_EQ(read_bounds, bounds);

  const TF_Output parsed = add("ParseSingleExample", {placeholder("", TF_STRING)}, [](TF_OperationDescription* op) {
    const void* const keys[] = {"ab", "cde"};
    const size_t lengths[] = {2, 3};
    const TF_DataType sparse_types[] = {TF_FLOAT, TF_INT64};
    TF_AddInputList(op, nullptr, 0);
    TF_SetAttrInt(op, "num_sparse", 2);
    TF_SetAttrStringList(op, "sparse_keys", keys, lengths, 2);
    TF_SetAttrTypeList(op, "sparse_types", sparse_types, 2);
    TF_SetAttrStringList(op, "dense_keys", nullptr, nullptr, 0);
    TF_SetAttrShapeList(op, "dense_shapes", nullptr, nullptr, 0);
  });
  std::string text(TF_OperationGetAttrMetadata(parsed.oper, "sparse_keys", status).total_size, ' ');
  void* keys[2] = {};
  size_t lengths[2] = {};
  TF_OperationGetAttrStringList(parsed.oper, "sparse_keys", keys, lengths, 2, text.data(), text.size(), status);
  EXPECT_EQ(std::tuple(text, keys[1], lengths[1]), std::tuple("abcde", text.data() + 2, 3));
}

TEST_F(CGraphs, BadOperationsAreRefusedAndLeaveNoTrace) {
  const TF_Output x = placeholder("x");
  const TF_Output integers = placeholder("i", TF_INT32);
  const auto refused = [&](const char* type, const std::vector<TF_Output>& inputs, const Setter& set = {}) {
    return try_add(type, inputs, set, "bad") == nullptr && named("bad").oper == nullptr ? TF_GetCode(status) : TF_OK;
  };
  EXPECT_EQ(refused("NoSuchOp", {}), TF_INVALID_ARGUMENT);
  EXPECT_EQ(refused("Placeholder", {}), TF_INVALID_ARGUMENT);
  EXPECT_EQ(refused("Add", {x}), TF_INVALID_ARGUMENT);
  EXPECT_EQ(refused("Add", {x, integers}), TF_INVALID_ARGUMENT);
  EXPECT_EQ(refused("Add", {constant(floats({1, 2})), constant(floats({1, 2, 3}))}), TF_INVALID_ARGUMENT);
  EXPECT_EQ(refused("Neg", {{x.oper, 1}}), TF_INVALID_ARGUMENT);
  EXPECT_EQ(refused("AddN", {x}), TF_INVALID_ARGUMENT);
  EXPECT_EQ(refused("Neg", {}, [&](auto* op) { TF_AddInputList(op, &x, 1); }), TF_INVALID_ARGUMENT);
  EXPECT_EQ(refused("LeakyRelu", {x}, [](auto* op) { TF_SetAttrInt(op, "alpha", 1); }), TF_INVALID_ARGUMENT);
  EXPECT_EQ(try_add("Neg", {x}, {}, "x"), nullptr);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "Duplicate"));
}

TEST_F(CGraphsOwn, NullsAndStraysAreErrors) {
  const TF_Output stray = placeholder();
  graph = new_graph();
  const TF_Output x = placeholder();
  const auto refuses = [&](const std::vector<TF_Output>& inputs, const Setter& set, const char* text) {
    try_add("Neg", inputs, set);
    return gave(TF_INVALID_ARGUMENT, text);
  };
  EXPECT_TRUE(refuses({stray}, {}, "another graph"));
  EXPECT_TRUE(refuses({{nullptr, 0}}, {}, "null"));
  EXPECT_TRUE(refuses({x}, [](auto* op) { TF_AddControlInput(op, nullptr); }, "null"));
  EXPECT_TRUE(refuses({x}, [](auto* op) { TF_SetAttrInt(op, nullptr, 1); }, "null"));
  EXPECT_TRUE(refuses({x}, [](auto* op) { TF_SetAttrIntList(op, "_a", nullptr, -2); }, "count of -2"));
  EXPECT_TRUE(refuses({x}, [](auto* op) { TF_SetAttrValueProto(op, "_a", "\xff", 1, nullptr); }, "AttrValue"));
  EXPECT_EQ(TF_FinishOperation(TF_NewOperation(nullptr, "NoOp", "a"), status), nullptr);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "graph"));
  EXPECT_EQ(TF_GraphGetTensorNumDims(graph, {x.oper, -1}, status), -1);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "index -1"));
  EXPECT_EQ(TF_OperationInput({x.oper, 0}).oper, nullptr);
  EXPECT_EQ(TF_OperationNumOutputs(nullptr), 0);
  TF_Buffer full{"x", 1, nullptr};
  TF_GraphToGraphDef(graph, &full, status);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "not empty"));
}

TEST_F(CGraphs, ImportingRewiresAndReports) {
  const std::string bytes = tripler();
  const TF_Output two = constant(scalar(2));
  const TF_Output counter = variable(0);
  TF_ImportGraphDefOptionsSetPrefix(import_options, "in");
  TF_ImportGraphDefOptionsSetDefaultDevice(import_options, "/device:CPU:0");
  TF_ImportGraphDefOptionsAddInputMapping(import_options, "x", 0, two);
  TF_ImportGraphDefOptionsAddInputMapping(import_options, "absent", 1, two);
  TF_ImportGraphDefOptionsAddControlDependency(import_options, add("AssignAdd", {counter, two}).oper);
  TF_ImportGraphDefOptionsAddReturnOutput(import_options, "y", 0);
  TF_ImportGraphDefOptionsAddReturnOutput(import_options, "x", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(import_options, "three");
  const TF_Buffer buffer = view_of(bytes);
  const std::shared_ptr<TF_ImportGraphDefResults> results(
      TF_GraphImportGraphDefWithResults(graph, &buffer, import_options, status), TF_DeleteImportGraphDefResults);
  ASSERT_TRUE(ok());

  int count = 0;
  TF_Output* outputs = nullptr;
  TF_ImportGraphDefResultsReturnOutputs(results.get(), &count, &outputs);
  ASSERT_EQ(count, 2);
  EXPECT_TRUE(outputs[0] == named("in/y") && outputs[1] == two);
  EXPECT_STREQ(TF_OperationDevice(outputs[0].oper), "/device:CPU:0");
  EXPECT_EQ(evaluate(outputs[0]), Floats{6});
  EXPECT_EQ(evaluate(counter), Floats{2});
  TF_Operation** ops = nullptr;
  TF_ImportGraphDefResultsReturnOperations(results.get(), &count, &ops);
  ASSERT_EQ(count, 1);
  EXPECT_STREQ(TF_OperationName(ops[0]), "in/three");
  const char** names = nullptr;
  int* indices = nullptr;
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results.get(), &count, &names, &indices);
  ASSERT_EQ(count, 1);
  EXPECT_EQ(std::pair(std::string(names[0]), indices[0]), std::pair(std::string("absent"), 1));
}

TEST_F(CGraphs, ControlInputsAreRemappedUnderAFreshPrefix) {
  TF_Operation* const stored = add("NoOp", {}, {}, "before").oper;
  add("NoOp", {}, [&](auto* op) { TF_AddControlInput(op, stored); }, "after");
  const std::string bytes = graph_def();
  add("NoOp", {}, {}, "instead");
  TF_ImportGraphDefOptionsSetPrefix(import_options, "after");
  TF_ImportGraphDefOptionsSetUniquifyPrefix(import_options, 1);
  TF_ImportGraphDefOptionsRemapControlDependency(import_options, "before", named("instead").oper);
  import(bytes);
  TF_Operation* const copy = named("after_1/after").oper;
  ASSERT_NE(copy, nullptr);
  EXPECT_EQ(bytes_from([&](auto* def) { TF_OperationToNodeDef(copy, def, status); }),
            field(1, "after_1/after") + field(2, "NoOp") + field(3, "^instead"));
}

TEST_F(CGraphs, TakenNamesAreAnErrorUnlessUniquified) {
  const std::string bytes = tripler();
  import(bytes);
  import(bytes);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  TF_ImportGraphDefOptionsSetUniquifyNames(import_options, 1);
  TF_ImportGraphDefOptionsAddReturnOutput(import_options, "y", 0);
  const TF_Buffer buffer = view_of(bytes);
  TF_Output y{};
  TF_GraphImportGraphDefWithReturnOutputs(graph, &buffer, import_options, &y, 0, status);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  TF_GraphImportGraphDefWithReturnOutputs(graph, &buffer, import_options, &y, 1, status);
  ASSERT_TRUE(ok());
  EXPECT_STREQ(TF_OperationName(y.oper), "y_1");
  import(bytes.substr(0, 10));
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "GraphDef"));
}

TEST_F(CGraphsOwn, DamagedGraphDefsGiveAStatus) {
  const std::string bytes = tripler();
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::string damaged = bytes;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    graph = new_graph();
    import(damaged);
    EXPECT_FALSE(gave(TF_INTERNAL) || gave(TF_UNKNOWN)) << TF_Message(status);
    refused += ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 250);
}

TEST_F(CGraphs, Gradients) {
  TF_Output x = placeholder();
  TF_Output y = add("Mul", {x, x});
  TF_Output seed = constant(floats({1, 10}));
  TF_Output result{};
  TF_AddGradientsWithPrefix(graph, "back", &y, 1, &x, 1, &seed, status, &result);
  ASSERT_TRUE(ok());
  EXPECT_TRUE(std::string(TF_OperationName(result.oper)).starts_with("back/"));
  EXPECT_EQ(evaluate(result, {{x, floats({2, 3})}}), (Floats{4, 60}));
  TF_AddGradientsWithPrefix(graph, "back", &y, 1, &x, 1, nullptr, status, &result);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));

  const TF_Output indices = constant(tensor_of<int32_t>(TF_INT32, {2}, {1, 1}));
  const TF_Output picked = add("GatherV2", {x, indices, constant(tensor_of<int32_t>(TF_INT32, {}, {0}))});
  EXPECT_EQ(evaluate(gradient(picked, x), {{x, floats({7, 8, 9})}}), (Floats{0, 2, 0}));
  TF_Output unrelated = placeholder();
  TF_AddGradients(graph, &y, 1, &unrelated, 1, nullptr, status, &result);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
}

TEST_F(CGraphs, LoopsRunAndNest) {
  // This sets disable_meta_optimizer, without which TensorFlow fails to run these loops.
  const std::string config = field(10, field(10, "\x98\x01\x01"));
  TF_SetConfig(options, config.data(), config.size(), status);
  const TF_Output x = placeholder();
  const auto twice = [&](TF_Output value) { return add("Add", {value, value}); };
  const TF_Output y = repeat(x, 20, twice, "doubling");
  const auto climb = [&](TF_Output value) { return twice(repeat(value, 5, twice, "inner")); };
  const TF_Output nested = repeat(x, 20, climb, "outer");
  EXPECT_EQ(evaluate(y, {{x, scalar(3)}}), Floats{24});
  EXPECT_EQ(evaluate(y, {{x, scalar(50)}}), Floats{50});
  EXPECT_EQ(evaluate(nested, {{x, scalar(1)}}), Floats{32});
}

TEST_F(CGraphsOwn, LoopsAndGradientsHaveGradients) {
  const TF_Output x = placeholder();
  const TF_Output y = repeat(x, 20, [&](TF_Output value) { return add("Square", {value}); }, "squaring");
  EXPECT_EQ(evaluate(gradient(y, x), {{x, scalar(3)}}), Floats{4 * 27});
  EXPECT_EQ(evaluate(gradient(gradient(add("Mul", {x, x}), x), x), {{x, scalar(5)}}), Floats{2});
}

TEST_F(CGraphs, UnfinishedLoopsAreRefused) {
  TF_Output x = placeholder();
  TF_Output result{};
  const TF_WhileParams abandoned = TF_NewWhile(graph, &x, 1, status);
  TF_AbortWhile(&abandoned);
  TF_WhileParams loop = TF_NewWhile(graph, &x, 1, status);
  loop.name = "loop";
  loop.body_outputs[0] = loop.body_inputs[0];
  TF_FinishWhile(&loop, status, &result);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "cond_output"));
  TF_NewWhile(graph, &x, 0, status);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
}

TEST_F(CGraphs, FunctionsAreStoredAndCalled) {
  const auto made = function("Product", 2, [&](const auto& inputs) { return add("Mul", inputs); });
  TF_FunctionSetAttrValueProto(made.get(), "_note", "\x18\x07", 2, status);
  const std::string def = bytes_from([&](auto* buffer) { TF_FunctionToFunctionDef(made.get(), buffer, status); });
  const std::shared_ptr<TF_Function> copy(TF_FunctionImportFunctionDef(def.data(), def.size(), status),
                                          TF_DeleteFunction);
  EXPECT_EQ(bytes_from([&](auto* note) { TF_FunctionGetAttrValueProto(copy.get(), "_note", note, status); }),
            "\x18\x07");
  TF_GraphCopyFunction(graph, copy.get(), nullptr, status);
  ASSERT_EQ(TF_GraphNumFunctions(graph), 1);
  TF_Function* listed = nullptr;
  ASSERT_EQ(TF_GraphGetFunctions(graph, &listed, 1, status), 1);
  EXPECT_STREQ(TF_FunctionName(listed), "Product");
  TF_DeleteFunction(listed);
  const auto other = function("Product", 1, [&](const auto& inputs) { return add("Neg", inputs); });
  TF_GraphCopyFunction(graph, other.get(), nullptr, status);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "Product"));
  EXPECT_EQ(TF_FunctionImportFunctionDef(def.data(), 5, status), nullptr);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));

  add("Product", {placeholder("x"), constant(scalar(4))}, {}, "call");
  const std::string bytes = graph_def();
  graph = new_graph();
  import(bytes);
  EXPECT_EQ(evaluate(named("call"), {{named("x"), floats({1, 2})}}), (Floats{4, 8}));
}

TEST_F(CGraphs, AttributesNameFunctions) {
  const auto negate = function("Negate", 1, [&](const auto& inputs) { return add("Neg", inputs); });
  const auto square = function("Squared", 1, [&](const auto& inputs) { return add("Square", inputs); });
  TF_GraphCopyFunction(graph, negate.get(), nullptr, status);
  TF_GraphCopyFunction(graph, square.get(), nullptr, status);
  const TF_Output x = constant(scalar(3));
  const TF_Output choice = placeholder("choice", TF_BOOL);
  const TF_Output y = add("If", {choice}, [&](TF_OperationDescription* op) {
    const TF_DataType type = TF_FLOAT;
    TF_AddInputList(op, &x, 1);
    TF_SetAttrTypeList(op, "Tout", &type, 1);
    TF_SetAttrFuncName(op, "then_branch", "Negate", 6);
    TF_SetAttrFuncName(op, "else_branch", "Squared", 7);
  });
  EXPECT_EQ(evaluate(y, {{choice, tensor_of<uint8_t>(TF_BOOL, {}, {1})}}), Floats{-3});
  EXPECT_EQ(evaluate(y, {{choice, tensor_of<uint8_t>(TF_BOOL, {}, {0})}}), Floats{9});
}

TEST_F(CGraphs, AFunctionRunsItsControlOutputs) {
  TF_Graph* const outer = std::exchange(graph, new_graph());
  const TF_Output x = placeholder();
  const TF_Output y = add("Neg", {x});
  const TF_Output check = add("CheckNumerics", {x}, [](auto* op) { TF_SetAttrString(op, "message", "checked", 7); });
  const TF_Operation* const body[] = {y.oper, check.oper};
  const char* const names[] = {"negated", "check"};
  const std::shared_ptr<TF_Function> made(
      TF_GraphToFunctionWithControlOutputs(graph, "Checked", 1, 2, body, 1, &x, 1, &y, names, 1, body + 1, names + 1,
                                           nullptr, "Negates.", status),
      TF_DeleteFunction);
  ASSERT_TRUE(ok());
  const std::string name = TF_FunctionName(made.get());
  EXPECT_TRUE(name.starts_with("Checked_"));
  EXPECT_EQ(TF_GraphToFunction(graph, "Open", 0, 1, body, 0, nullptr, 1, &y, nullptr, nullptr, nullptr, status),
            nullptr);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));

  graph = outer;
  TF_GraphCopyFunction(graph, made.get(), nullptr, status);
  const std::string def = bytes_from([&](auto* buffer) { TF_GraphGetOpDef(graph, name.c_str(), buffer, status); });
  EXPECT_NE(def.find(field(1, "negated")), std::string::npos);
  const TF_Output given = placeholder();
  const TF_Output call = add(name.c_str(), {given});
  EXPECT_EQ(evaluate(call, {{given, scalar(1)}}), Floats{-1});
  run({{given, scalar(std::numeric_limits<float>::infinity())}}, {call});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "checked"));
}

TEST_F(CGraphsOwn, AFunctionMayHoldALoopOrHaveAGradient) {
  const auto twice = [&](TF_Output value) { return add("Add", {value, value}); };
  const auto looping = function("Looping", 1, [&](const auto& inputs) { return repeat(inputs[0], 20, twice, "loop"); });
  const auto flat = function("Flat", 1, [&](const auto& inputs) { return add("Floor", inputs); });
  const auto slope = function("Slope", 2, [&](const auto& inputs) { return add("Mul", inputs); });
  TF_GraphCopyFunction(graph, looping.get(), nullptr, status);
  TF_GraphCopyFunction(graph, flat.get(), slope.get(), status);
  const TF_Output x = placeholder();
  EXPECT_EQ(evaluate(add("Looping", {x}), {{x, scalar(3)}}), Floats{24});
  EXPECT_EQ(evaluate(gradient(add("Flat", {x}), x), {{x, scalar(2.5)}}), Floats{2.5});
}

TEST_F(CGraphs, OpsDescribeThemselves) {
  const std::string def = bytes_from([&](auto* buffer) { TF_GraphGetOpDef(graph, "AddN", buffer, status); });
  EXPECT_TRUE(def.starts_with(field(1, "AddN") + field(2, field(1, "inputs") + field(4, "T") + field(5, "N"))));
  const std::shared_ptr<TF_Buffer> all(TF_GetAllOpList(), TF_DeleteBuffer);
  EXPECT_NE(std::string(static_cast<const char*>(all->data), all->length).find(field(1, def)), std::string::npos);
  bytes_from([&](auto* buffer) { TF_GraphGetOpDef(graph, "NoSuchOp", buffer, status); });
  EXPECT_TRUE(gave(TF_NOT_FOUND, "NoSuchOp"));
  EXPECT_EQ(TF_LoadLibrary("/nonexistent/ops.so", status), nullptr);
  EXPECT_TRUE(gave(TF_NOT_FOUND, "ops.so"));
}

}  // namespace
}  // namespace tensormill::c_api
