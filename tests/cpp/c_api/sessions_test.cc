// Sessions, partial runs, devices and SavedModels.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "c_api/fixture.h"

namespace tensormill::c_api {
namespace {

class CSessions : public WithGraph {
 protected:
  // It waits for ever.
  TF_Output dequeue() {
    const auto set = [](TF_OperationDescription* op) {
      const TF_DataType type = TF_FLOAT;
      TF_SetAttrTypeList(op, "component_types", &type, 1);
    };
    return add("QueueDequeueV2", {add("FIFOQueueV2", {}, set)}, set);
  }

  std::string begin_partial_run(const std::vector<TF_Output>& feeds, const std::vector<TF_Output>& fetches) {
    const char* handle = nullptr;
    TF_SessionPRunSetup(session(), feeds.data(), static_cast<int>(feeds.size()), fetches.data(),
                        static_cast<int>(fetches.size()), nullptr, 0, &handle, status);
    if (!ok()) throw std::runtime_error(TF_Message(status));
    return std::shared_ptr<const char>(handle, TF_DeletePRunHandle).get();
  }

  Floats go_on(const std::string& handle, TF_Output fetch, const Feeds& feeds = {}) {
    return elements(run(feeds, {fetch}, {}, handle.c_str()).front());
  }
};
using CSessionsOwn = CSessions;

TEST_F(CSessions, BadStepsGiveAStatusAndNoResults) {
  const TF_Output x = placeholder("x");
  const TF_Output y = add("Neg", {x});
  for (const Feeds& feeds :
       {Feeds{}, Feeds{{x, tensor_of<int32_t>(TF_INT32, {}, {1})}}, Feeds{{x, scalar(1)}, {x, scalar(2)}}}) {
    EXPECT_EQ(run(feeds, {y}).front(), nullptr);
    EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  }
  EXPECT_EQ(evaluate(y, {{x, scalar(1)}}), Floats{-1});
  TF_CloseSession(session(), status);
  run({{x, scalar(1)}}, {y});
  EXPECT_TRUE(gave(TF_CANCELLED, "closed"));
}

TEST_F(CSessionsOwn, NullsAndStraysAreErrors) {
  const TF_Output stray = constant(scalar(1));
  graph = new_graph();
  const TF_Output x = placeholder();
  run({}, {stray});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "another graph"));
  run({{x, nullptr}}, {x});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "null"));
  run({}, {{x.oper, 9}});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "index 9"));
  run({}, {}, {nullptr});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "null"));
  TF_SessionRun(session(), nullptr, nullptr, nullptr, -1, nullptr, nullptr, 0, nullptr, 0, nullptr, status);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "count of -1"));
  TF_SessionRun(nullptr, nullptr, nullptr, nullptr, 0, nullptr, nullptr, 0, nullptr, 0, nullptr, status);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "session"));
  EXPECT_EQ(TF_NewSession(nullptr, options, status), nullptr);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "graph"));
}

TEST_F(CSessions, ASessionKeepsItsGraphAlive) {
  graph = TF_NewGraph();
  const TF_Output y = add("Neg", {constant(scalar(2))});
  session();
  TF_DeleteGraph(graph);
  EXPECT_EQ(evaluate(y), Floats{-2});
}

TEST_F(CSessionsOwn, AStepIsNotTakenForTheOneBefore) {
  const TF_Output x = placeholder("x");
  const TF_Output y = add("Neg", {x});
  const TF_Output z = add("Square", {y});
  for (int repeat = 0; repeat < 2; ++repeat) EXPECT_EQ(evaluate(z, {{x, scalar(3)}}), Floats{9});
  EXPECT_EQ(evaluate(y, {{x, scalar(3)}}), Floats{-3});
  EXPECT_EQ(evaluate(y, {{y, scalar(3)}}), Floats{3});
  run({{y, scalar(3)}}, {y}, {placeholder("unfed").oper});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "unfed"));

  const OwnedTensor fed = scalar(2);
  TF_Session* const other = TF_NewSession(graph, options, status);
  for (TF_Session* each : {session(), other, session(), other}) {
    TF_Tensor* tensors[] = {fed.get(), nullptr};
    TF_SessionRun(each, nullptr, &x, tensors, 1, &z, tensors + 1, 1, nullptr, 0, nullptr, status);
    ASSERT_TRUE(ok());
    EXPECT_EQ(elements(own(tensors[1])), Floats{4});
  }
  TF_DeleteSession(other, status);
  EXPECT_EQ(evaluate(z, {{x, scalar(3)}}), Floats{9});
}

TEST_F(CSessions, ThreadsShareASession) {
  const TF_Output x = placeholder();
  const TF_Output y = add("Square", {x});
  TF_Session* const shared = session();
  std::vector<std::jthread> threads;
  for (const float value : {2.0F, 3.0F, 4.0F}) {
    threads.emplace_back([=] {
      const std::shared_ptr<TF_Status> own_status(TF_NewStatus(), TF_DeleteStatus);
      const OwnedTensor fed = scalar(value);
      for (int step = 0; step < 200; ++step) {
        TF_Tensor* tensors[] = {fed.get(), nullptr};
        TF_SessionRun(shared, nullptr, &x, tensors, 1, &y, tensors + 1, 1, nullptr, 0, nullptr, own_status.get());
        ASSERT_EQ(elements(own(tensors[1])), Floats{value * value});
      }
    });
  }
}

TEST_F(CSessions, ClosingCancelsAWaitingStep) {
  const TF_Output never = dequeue();
  TF_Session* const shared = session();
  const std::jthread closer([=] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    TF_CloseSession(shared, std::shared_ptr<TF_Status>(TF_NewStatus(), TF_DeleteStatus).get());
  });
  run({}, {never});
  EXPECT_TRUE(gave(TF_CANCELLED));
}

TEST_F(CSessionsOwn, TheConfigSwitchesOnMixedPrecision) {
  const std::string config = field(10, field(10, "\xf8\x01\x01"));
  TF_SetConfig(options, config.data(), config.size(), status);
  const TF_Output x = placeholder();
  EXPECT_EQ(evaluate(add("MatMul", {x, x}), {{x, tensor_of<float>(TF_FLOAT, {1, 1}, {3.001F})}}), Floats{9});
}

TEST_F(CSessions, TheConfigSetsDevicesAndATimeout) {
  TF_SetConfig(options, "\xff", 1, status);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "ConfigProto"));
  const std::shared_ptr<TF_Buffer> two_cpus(TF_CreateConfig(0, 0, 2), TF_DeleteBuffer);
  const std::string no_gpus = "\x0a\x05\x0a\x03GPU";
  const std::string config =
      std::string(static_cast<const char*>(two_cpus->data), two_cpus->length) + no_gpus + "\x58\x05";
  TF_SetConfig(options, config.data(), config.size(), status);
  const std::shared_ptr<TF_DeviceList> devices(TF_SessionListDevices(session(), status), TF_DeleteDeviceList);
  ASSERT_EQ(TF_DeviceListCount(devices.get()), 2);
  EXPECT_STREQ(TF_DeviceListName(devices.get(), 1, status), "/job:localhost/replica:0/task:0/device:CPU:1");
  EXPECT_STREQ(TF_DeviceListType(devices.get(), 1, status), "CPU");
  EXPECT_GT(TF_DeviceListMemoryBytes(devices.get(), 1, status), 0);
  EXPECT_NE(TF_DeviceListIncarnation(devices.get(), 0, status), TF_DeviceListIncarnation(devices.get(), 1, status));
  EXPECT_EQ(TF_DeviceListName(devices.get(), 2, status), nullptr);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  run({}, {dequeue()});
  EXPECT_TRUE(gave(TF_DEADLINE_EXCEEDED));

  TF_SetTarget(options, "nonsense");
  EXPECT_EQ(TF_NewSession(graph, options, status), nullptr);
  EXPECT_TRUE(gave(TF_NOT_FOUND, "nonsense"));
}

TEST_F(CSessions, RunOptionsGiveATraceOrATimeout) {
  const TF_Output x = placeholder();
  const TF_Output y = add("Exp", {x}, {}, "traced");
  const TF_Output never = dequeue();
  const OwnedTensor value = floats({1, 2});
  const auto run_with = [&](const TF_Buffer& run_options, TF_Output fetch) {
    return bytes_from([&](TF_Buffer* metadata) {
      TF_Tensor* tensors[] = {value.get(), nullptr};
      TF_SessionRun(session(), &run_options, &x, tensors, 1, &fetch, tensors + 1, 1, nullptr, 0, metadata, status);
      TF_DeleteTensor(tensors[1]);
    });
  };
  const std::shared_ptr<TF_Buffer> trace(TF_CreateRunOptions(1), TF_DeleteBuffer);
  EXPECT_NE(run_with(*trace, y).find(field(1, "traced")), std::string::npos);
  EXPECT_EQ(run_with(view_of(""), y), "");
  run_with(view_of("\x10\x05"), never);
  EXPECT_TRUE(gave(TF_DEADLINE_EXCEEDED));
  run_with(view_of("\xff"), y);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "RunOptions"));
}

TEST_F(CSessions, APartialRunDoesEachThingOnce) {
  const TF_Output a = placeholder("a");
  const TF_Output b = placeholder("b");
  const TF_Output counter = variable(0);
  const TF_Output counted = add("Neg", {add("AssignAdd", {counter, a})});
  const TF_Output first = add("Square", {counted});
  const TF_Output second = add("Add", {add("Mul", {counted, b}), a});
  const std::string handle = begin_partial_run({a, b}, {first, second});
  EXPECT_EQ(go_on(handle, first, {{a, scalar(3)}}), Floats{9});
  EXPECT_EQ(go_on(handle, second, {{b, scalar(10)}}), Floats{-27});
  EXPECT_EQ(evaluate(counter), Floats{3});
  go_on(handle, second);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
}

TEST_F(CSessions, APartialRunCrossesABranch) {
  const TF_Output a = placeholder();
  const TF_Output b = placeholder();
  const TF_Output fork = add("Switch", {a, add("Less", {a, constant(scalar(0))})});
  const std::vector<TF_Output> sides{add("Square", {fork}), add("Neg", {{fork.oper, 1}})};
  const auto merge = [&](std::vector<TF_Output> inputs) {
    return add("Merge", {}, [&](auto* op) { TF_AddInputList(op, inputs.data(), 2); });
  };
  const TF_Output first = merge(sides);
  const TF_Output second = merge({add("Add", {sides[0], b}), add("Mul", {sides[1], b})});
  const std::string handle = begin_partial_run({a, b}, {first, second});
  EXPECT_EQ(go_on(handle, first, {{a, scalar(3)}}), Floats{9});
  EXPECT_EQ(go_on(handle, second, {{b, scalar(10)}}), Floats{19});
}

TEST_F(CSessions, APartialRunKeepsToItsSetUp) {
  const TF_Output a = placeholder("a");
  const TF_Output b = placeholder("b");
  const TF_Output first = add("Neg", {a});
  const TF_Output second = add("Add", {a, b});
  const std::string handle = begin_partial_run({a, b}, {first, second});
  go_on(handle, second, {{a, scalar(1)}});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  go_on(handle, a, {{a, scalar(1)}});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  EXPECT_EQ(go_on(handle, first, {{a, scalar(1)}}), Floats{-1});
  go_on(handle, second, {{a, scalar(1)}, {b, scalar(2)}});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  EXPECT_EQ(go_on(handle, second, {{b, scalar(2)}}), Floats{3});
}

TEST_F(CSessionsOwn, APartialRunRefusesToRepeatAnEffect) {
  const TF_Output a = placeholder();
  const TF_Output b = placeholder();
  const TF_Output counter = variable(0);
  TF_Operation* const count = add("AssignAdd", {counter, a}, {}, "count").oper;
  const auto after_count = [&](TF_OperationDescription* op) { TF_AddControlInput(op, count); };
  const TF_Output first = add("Neg", {a}, after_count);
  const TF_Output second = add("Neg", {b}, after_count);
  const std::string handle = begin_partial_run({a, b}, {first, second});
  go_on(handle, first, {{a, scalar(1)}});
  EXPECT_TRUE(gave(TF_UNIMPLEMENTED, "'count' would run twice"));
  run({{a, scalar(1)}, {b, scalar(2)}}, {first, second}, {}, handle.c_str());
  EXPECT_EQ(evaluate(counter), Floats{1});
}

using CServersOwn = WithGraph;

TEST_F(CServersOwn, ServeSessionsUntilTheyStop) {
  setenv("TENSORMILL_CLUSTER_INSECURE", "1", 1);  // So that no key is made in the user's home.
  const std::string cluster = field(1, field(1, field(1, "worker") + field(2, field(2, "127.0.0.1:0"))));
  const auto new_server = [&](const std::string& def) { return TF_NewServer(def.data(), def.size(), status); };
  EXPECT_EQ(new_server(cluster + field(2, "ps")), nullptr);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "no task 0 in job 'ps'"));
  EXPECT_EQ(new_server("\xff"), nullptr);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  const std::shared_ptr<TF_Server> server(new_server(cluster + field(2, "worker")), TF_DeleteServer);
  unsetenv("TENSORMILL_CLUSTER_INSECURE");
  ASSERT_TRUE(ok());
  TF_ServerStart(server.get(), status);
  EXPECT_TRUE(ok());

  TF_SetTarget(options, TF_ServerTarget(server.get()));
  const TF_Output stored = variable(3);
  EXPECT_EQ(evaluate(stored), Floats{3});
  const std::shared_ptr<TF_DeviceList> devices(TF_SessionListDevices(session(), status), TF_DeleteDeviceList);
  EXPECT_STREQ(TF_DeviceListName(devices.get(), 0, status), "/job:worker/replica:0/task:0/device:CPU:0");

  std::thread waiter([&] { TF_ServerJoin(server.get(), nullptr); });
  TF_ServerStop(server.get(), status);
  waiter.join();
  run({}, {stored});
  EXPECT_TRUE(gave(TF_UNAVAILABLE, "stopped"));
  TF_ServerStart(server.get(), status);
  EXPECT_TRUE(gave(TF_FAILED_PRECONDITION));
}

class CSavedModels : public WithGraph {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(directory.data()), nullptr);
    add("Square", {placeholder("x")}, {}, "y");
    meta_graph = field(1, field(4, "serve")) + field(2, graph_def());
  }
  void TearDown() override { std::filesystem::remove_all(directory); }

  void store(const std::string& bytes) const { std::ofstream(directory + "/saved_model.pb") << bytes; }

  // Gives the MetaGraphDef.
  std::string load(const char* tag) {
    graph = new_graph();
    return bytes_from([&](TF_Buffer* def) {
      session_ = TF_LoadSessionFromSavedModel(options, nullptr, directory.c_str(), &tag, 1, graph, def, status);
    });
  }

  std::string directory = testing::TempDir() + "model-XXXXXX";
  std::string meta_graph;
};
using CSavedModelsOwn = CSavedModels;

TEST_F(CSavedModels, LoadByTags) {
  load("serve");
  EXPECT_TRUE(gave(TF_NOT_FOUND, directory));
  store(field(2, meta_graph));
  load("train");
  EXPECT_TRUE(gave(TF_NOT_FOUND, "train"));
  EXPECT_NE(load("serve").find(field(4, "serve")), std::string::npos);
  ASSERT_TRUE(ok());
  const TF_Output x{TF_GraphOperationByName(graph, "x"), 0};
  EXPECT_EQ(evaluate({TF_GraphOperationByName(graph, "y"), 0}, {{x, floats({2, 3})}}), (Floats{4, 9}));
}

TEST_F(CSavedModelsOwn, ATruncatedFileIsNamed) {
  const std::string whole = field(2, meta_graph);
  for (size_t size = 1; size < whole.size(); size += 7) {
    store(whole.substr(0, size));
    load("serve");
    EXPECT_TRUE(gave(TF_DATA_LOSS, "saved_model.pb")) << size;
    ASSERT_EQ(session_, nullptr);
  }
}

}  // namespace
}  // namespace tensormill::c_api
