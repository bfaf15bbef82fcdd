// Statuses, buffers, strings, tensors and single ops.
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>

#include "c_api/fixture.h"

namespace tensormill::c_api {
namespace {

using CValues = WithGraph;
using CValuesOwn = WithGraph;

void count_call(void*, size_t, void* calls) { ++*static_cast<int*>(calls); }

std::string text_of(const TF_TString& string) { return {TF_StringGetDataPointer(&string), TF_StringGetSize(&string)}; }

TEST_F(CValues, AStatusHoldsTheLastOutcome) {
  EXPECT_TRUE(ok());
  TF_SetStatus(status, TF_ABORTED, "why");
  EXPECT_TRUE(gave(TF_ABORTED, "why"));
  TF_SetPayload(status, "key", "value");
  std::string seen;
  const auto visit = [](const char* key, const char* value, void* all) {
    *static_cast<std::string*>(all) += std::string(key) + '=' + value;
  };
  TF_ForEachPayload(status, visit, &seen);
  EXPECT_EQ(seen, "key=value");
  placeholder();
  EXPECT_TRUE(ok());
  EXPECT_STREQ(TF_Message(status), "");
  EXPECT_TRUE(std::string(TF_Version()).starts_with("2."));
}

TEST_F(CValues, ABufferCallsItsDeallocator) {
  static int calls;
  calls = 0;
  TF_Buffer* buffer = TF_NewBuffer();
  *buffer = {"abc", 3, [](void*, size_t length) { calls += static_cast<int>(length); }};
  EXPECT_EQ(TF_GetBuffer(buffer).length, 3);
  TF_DeleteBuffer(buffer);
  EXPECT_EQ(calls, 3);
}

TEST_F(CValues, StringsHaveTheBytesThatProgramsExpect) {
  using Words = std::array<uint64_t, 3>;
  TF_TString string;
  const auto words = [&] { return std::bit_cast<Words>(string); };
  TF_StringInit(&string);
  EXPECT_EQ(words(), Words());
  TF_StringCopy(&string, "abc", 3);
  EXPECT_EQ(words(), (Words{0x636261'0c, 0, 0}));

  const std::string text(40, 'x');
  TF_StringCopy(&string, text.data(), 22);
  EXPECT_EQ(TF_StringGetType(&string), TF_TSTR_SMALL);
  TF_StringCopy(&string, text.data(), 40);
  EXPECT_EQ(words(), (Words{0xa1, 47, reinterpret_cast<uint64_t>(TF_StringGetDataPointer(&string))}));
  EXPECT_EQ(TF_StringGetDataPointer(&string), text);
  TF_StringDealloc(&string);
  EXPECT_EQ(words(), Words());
  TF_StringAssignView(&string, text.data(), 5);
  EXPECT_EQ(words(), (Words{0x17, reinterpret_cast<uint64_t>(text.data()), 0}));

  const struct {
    TF_TString string;
    char bytes[8];
  } packed{{{uint64_t{24} << 32 | 5 << 2 | TF_TSTR_OFFSET}}, "hello"};
  EXPECT_EQ(text_of(packed.string), "hello");
}

TEST_F(CValues, StringsPassThroughAStep) {
  const std::vector<std::string> texts{"", std::string("a\0b", 3), std::string(100, 'x')};
  const int64_t count = 3;
  const OwnedTensor fed = own(TF_AllocateTensor(TF_STRING, &count, 1, count * sizeof(TF_TString)));
  const std::span strings(static_cast<TF_TString*>(TF_TensorData(fed.get())), count);
  for (int i = 0; i < count; ++i) {
    TF_StringInit(&strings[i]);
    TF_StringCopy(&strings[i], texts[i].data(), texts[i].size());
  }
  const TF_Output x = placeholder("x", TF_STRING);
  const OwnedTensor doubled = run({{x, fed}}, {add("Add", {x, x})}).front();
  for (TF_TString& string : strings) TF_StringDealloc(&string);
  ASSERT_TRUE(ok());
  EXPECT_EQ(TF_TensorByteSize(doubled.get()), count * sizeof(TF_TString));
  for (int i = 0; i < count; ++i) EXPECT_EQ(text_of(elements<TF_TString>(doubled)[i]), texts[i] + texts[i]);
}

TEST_F(CValues, LaterFeedsLeaveEarlierStringsAsTheyWere) {
  const TF_DataType type = TF_STRING;
  const Setter set_types = [&](auto* op) { TF_SetAttrTypeList(op, "component_types", &type, 1); };
  const TF_Output x = placeholder("x", TF_STRING);
  const TF_Output queue = add("FIFOQueueV2", {}, set_types);
  const TF_Output enqueue = add("QueueEnqueueV2", {queue}, [&](auto* op) { TF_AddInputList(op, &x, 1); });
  const TF_Output dequeue = add("QueueDequeueV2", {queue}, set_types);

  using Texts = std::vector<std::string>;
  const auto texts_of = [](const OwnedTensor& tensor) {
    Texts texts;
    for (const TF_TString& string : elements<TF_TString>(tensor)) texts.emplace_back(text_of(string));
    return texts;
  };
  std::vector<Texts> queued;
  for (int step = 0; const int64_t count : {3001, 3001, 3001, 40, 2500, 2500, 2500, 3001}) {
    Texts texts(count);
    std::vector<TF_TString> views(count);
    for (int i = 0; i < count; ++i) {
      texts[i] = std::string((i + step) * (step + 3) % 200, static_cast<char>('a' + step));
      TF_StringAssignView(&views[i], texts[i].data(), texts[i].size());
    }
    const Feeds feeds{{x, tensor_of(TF_STRING, {count}, views)}};
    if (++step % 3 == 2) {
      run(feeds, {}, {enqueue.oper});
      queued.push_back(texts);
    } else {
      EXPECT_EQ(texts_of(run(feeds, {x}).front()), texts);
    }
    ASSERT_TRUE(ok());
  }
  for (const Texts& texts : queued) EXPECT_EQ(texts_of(run({}, {dequeue}).front()), texts);
}

TEST_F(CValues, ATensorUsesTheCallersMemoryAndReleasesItOnce) {
  alignas(64) float values[] = {1, 2, 3, 4};
  const int64_t dims[] = {2, 2};
  int calls = 0;
  OwnedTensor tensor = own(TF_NewTensor(TF_FLOAT, dims, 2, values, sizeof values, count_call, &calls));
  EXPECT_EQ(TF_TensorData(tensor.get()), values);
  EXPECT_EQ(TF_NumDims(tensor.get()), 2);
  EXPECT_EQ(TF_Dim(tensor.get(), 1), 2);
  EXPECT_TRUE(TF_TensorIsAligned(tensor.get()));
  EXPECT_EQ(TF_TensorMaybeMove(tensor.get()), nullptr);
  const TF_Output x = placeholder();
  EXPECT_EQ(evaluate(add("Neg", {x}), {{x, tensor}}), (Floats{-1, -2, -3, -4}));

  OwnedTensor bits = scalar(0);
  const int64_t flat = 4;
  TF_TensorBitcastFrom(tensor.get(), TF_INT32, bits.get(), &flat, 1, status);
  EXPECT_EQ(elements<int32_t>(bits).front(), 0x3f800000);
  TF_TensorBitcastFrom(tensor.get(), TF_INT64, bits.get(), &flat, 1, status);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  tensor.reset();
  EXPECT_EQ(calls, 0);
  bits.reset();
  EXPECT_EQ(calls, 1);
}

TEST_F(CValues, MisalignedAndShortMemoryIsReleasedOnceToo) {
  alignas(64) char bytes[16] = {};
  const float value = 7;
  std::memcpy(bytes + 1, &value, sizeof value);
  int calls = 0;
  EXPECT_EQ(elements(own(TF_NewTensor(TF_FLOAT, nullptr, 0, bytes + 1, 4, count_call, &calls))), Floats{7});
  EXPECT_EQ(calls, 1);
  const int64_t five = 5;
  EXPECT_EQ(TF_NewTensor(TF_FLOAT, &five, 1, bytes, sizeof bytes, count_call, &calls), nullptr);
  EXPECT_EQ(calls, 2);
  EXPECT_EQ(TF_AllocateTensor(TF_FLOAT, &five, 1, 16), nullptr);
}

TEST_F(CValues, ATensorIsReadFromItsMessage) {
  const std::string proto = "\x08\x03" + field(2, field(2, "\x08\x02")) + field(7, "\x05\x06");
  const TF_Buffer buffer = view_of(proto);
  const OwnedTensor tensor = scalar(0);
  TF_TensorFromProto(&buffer, tensor.get(), status);
  EXPECT_EQ(elements<int32_t>(tensor), (std::vector{5, 6}));
}

TEST_F(CValuesOwn, ImpossibleTensorsAreRefused) {
  int calls = 0;
  float value = 0;
  const int64_t huge = int64_t{1} << 40;
  for (const Extents& dims : {Extents{-1}, Extents{-7}, Extents{huge, huge}, Extents{huge << 22}, Extents(300, 1)}) {
    EXPECT_EQ(TF_NewTensor(TF_FLOAT, dims.data(), static_cast<int>(dims.size()), &value, 4, count_call, &calls),
              nullptr);
  }
  EXPECT_EQ(TF_NewTensor(TF_FLOAT, nullptr, 1, &value, 4, count_call, &calls), nullptr);
  EXPECT_EQ(TF_NewTensor(TF_FLOAT, nullptr, 0, nullptr, 4, count_call, &calls), nullptr);
  EXPECT_EQ(TF_NewTensor(TF_STRING, nullptr, 0, &value, 4, count_call, &calls), nullptr);
  EXPECT_EQ(calls, 8);
  EXPECT_EQ(TF_AllocateTensor(TF_FLOAT, nullptr, 0, std::numeric_limits<size_t>::max()), nullptr);
  EXPECT_EQ(TF_AllocateTensor(TF_FLOAT, nullptr, 0, size_t{1} << 60), nullptr);

  const TF_Output x = placeholder();
  const OwnedTensor stretched = scalar(1);
  TF_SetShape(stretched.get(), &huge, 1);
  run({{x, stretched}}, {x});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "but has 4"));
  run({{x, own(TF_AllocateTensor(TF_RESOURCE, nullptr, 0, 64))}}, {x});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "cannot be made from bytes"));
  run({{x, tensor_of<uint8_t>(TF_STRING, {}, std::vector<uint8_t>(24, 0xfc))}}, {x});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT, "TF_StringInit"));
}

TEST_F(CValuesOwn, ResultsAreTheCallersToWrite) {
  const TF_Output fixed = constant(floats({1, 2}));
  const TF_Output x = placeholder();
  const OwnedTensor fed = floats({3, 4});
  for (const OwnedTensor& result : run({{x, fed}}, {fixed, fixed, x})) {
    ASSERT_EQ(TF_TensorMaybeMove(result.get()), result.get());
    std::memset(TF_TensorData(result.get()), 0, TF_TensorByteSize(result.get()));
  }
  EXPECT_EQ(evaluate(fixed), (Floats{1, 2}));
  EXPECT_EQ(elements(fed), (Floats{3, 4}));
}

TEST_F(CValuesOwn, AResourceCanBeFetchedAndFedAgain) {
  const TF_DataType type = TF_FLOAT;
  const auto set_types = [&](const char* name) {
    return [&type, name](TF_OperationDescription* op) { TF_SetAttrTypeList(op, name, &type, 1); };
  };
  const TF_Output queue = add("FIFOQueueV2", {}, set_types("component_types"));
  const TF_Output item = constant(scalar(5));
  const TF_Output enqueue = add("QueueEnqueueV2", {queue}, [&](auto* op) { TF_AddInputList(op, &item, 1); });
  const OwnedTensor handle = run({}, {queue}, {enqueue.oper}).front();
  ASSERT_EQ(TF_TensorType(handle.get()), TF_RESOURCE);
  const TF_Output given = placeholder("given", TF_RESOURCE);
  EXPECT_EQ(evaluate(add("QueueDequeueV2", {given}, set_types("component_types")), {{given, handle}}), Floats{5});
}

class CSingleOps : public WithGraph {
 protected:
  CSingleOps() {
    TFE_ContextOptions* context_options = TFE_NewContextOptions();
    context = TFE_NewContext(context_options, status);
    TFE_DeleteContextOptions(context_options);
  }
  ~CSingleOps() override { TFE_DeleteContext(context); }

  OwnedTensor execute(const char* type, const std::vector<OwnedTensor>& inputs,
                      const std::function<void(TFE_Op*)>& set = {}, int room = 1) {
    const std::shared_ptr<TFE_Op> op(TFE_NewOp(context, type, status), TFE_DeleteOp);
    if (!ok()) return nullptr;
    for (const OwnedTensor& input : inputs) {
      TFE_TensorHandle* handle = TFE_NewTensorHandle(input.get(), status);
      TFE_OpAddInput(op.get(), handle, status);
      TFE_DeleteTensorHandle(handle);
    }
    if (set) set(op.get());
    TFE_TensorHandle* result = nullptr;
    TFE_Execute(op.get(), &result, &room, status);
    if (!ok()) return nullptr;
    const std::shared_ptr<TFE_TensorHandle> owned(result, TFE_DeleteTensorHandle);
    return own(TFE_TensorHandleResolve(result, status));
  }

  TFE_Context* context;
};
using CSingleOpsOwn = CSingleOps;

TEST_F(CSingleOps, RunWithAnyShapesAndAttributes) {
  EXPECT_EQ(elements(execute("Mul", {floats({1, 2}), scalar(3)})), (Floats{3, 6}));
  EXPECT_EQ(elements(execute("Mul", {scalar(2), scalar(4)})), Floats{8});
  EXPECT_EQ(elements(execute("Fill", {tensor_of<int32_t>(TF_INT32, {1}, {3}), scalar(1)})), (Floats{1, 1, 1}));
  for (const float alpha : {0.5F, 0.25F}) {
    const auto set = [&](TFE_Op* op) { TFE_OpSetAttrFloat(op, "alpha", alpha); };
    EXPECT_EQ(elements(execute("LeakyRelu", {scalar(-1)}, set)), Floats{-alpha});
  }
  execute("Mul", {floats({1, 2}), floats({1, 2, 3})});
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  execute("Neg", {scalar(1)}, {}, 0);
  EXPECT_TRUE(gave(TF_INVALID_ARGUMENT));
  execute("NoSuchOp", {});
  EXPECT_TRUE(gave(TF_NOT_FOUND, "NoSuchOp"));
}

TEST_F(CSingleOps, ASeededStreamGoesOn) {
  const auto draw = [&] {
    return elements(execute("RandomUniform", {tensor_of<int32_t>(TF_INT32, {1}, {1})}, [](TFE_Op* op) {
      TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
      TFE_OpSetAttrInt(op, "seed", 1);
      TFE_OpSetAttrInt(op, "seed2", 2);
    }));
  };
  const Floats first = draw();
  EXPECT_NE(draw(), first);
}

TEST_F(CSingleOpsOwn, ResourcesAreRefused) {
  const TF_DataType type = TF_FLOAT;
  execute("FIFOQueueV2", {}, [&](TFE_Op* op) { TFE_OpSetAttrTypeList(op, "component_types", &type, 1); });
  EXPECT_TRUE(gave(TF_UNIMPLEMENTED, "session"));
}

}  // namespace
}  // namespace tensormill::c_api
