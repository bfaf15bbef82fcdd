// Trains a network with one hidden layer to tell whether a point lies inside a circle.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensormill/c_api.h>

enum { kBatch = 256, kHidden = 16, kClasses = 2, kVariables = 4, kSteps = 2000 };

static TF_Graph* graph;
static TF_Status* status;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static float uniform(void) { return 2.0f * (float)rand() / (float)RAND_MAX - 1; }

// ---- Building ----

static TF_OperationDescription* begin(const char* type) {
  static int count;
  char name[64];
  snprintf(name, sizeof name, "%s_%d", type, count++);
  return TF_NewOperation(graph, type, name);
}

static TF_Output finish(TF_OperationDescription* op) {
  const TF_Output output = {TF_FinishOperation(op, status), 0};
  check();
  return output;
}

// APPLY("MatMul", a, b). The inputs imply the attributes that name their types.
#define APPLY(type, ...) apply(type, (TF_Output[]){__VA_ARGS__, {NULL, 0}})

static TF_Output apply(const char* type, const TF_Output* inputs) {
  TF_OperationDescription* op = begin(type);
  for (; inputs->oper != NULL; ++inputs) TF_AddInput(op, *inputs);
  return finish(op);
}

static TF_Output source(const char* type, TF_DataType dtype, const int64_t* dims, int rank) {
  TF_OperationDescription* op = begin(type);
  TF_SetAttrType(op, "dtype", dtype);
  TF_SetAttrShape(op, "shape", dims, rank);
  return finish(op);
}

// It deletes the tensor.
static TF_Output constant(TF_Tensor* value) {
  TF_OperationDescription* op = begin("Const");
  TF_SetAttrType(op, "dtype", TF_TensorType(value));
  TF_SetAttrTensor(op, "value", value, status);
  TF_DeleteTensor(value);
  return finish(op);
}

static TF_Output scalar(TF_DataType dtype, const void* value) {
  TF_Tensor* tensor = TF_AllocateTensor(dtype, NULL, 0, TF_DataTypeSize(dtype));
  memcpy(TF_TensorData(tensor), value, TF_DataTypeSize(dtype));
  return constant(tensor);
}

static TF_Output variable(int64_t rows, int64_t columns, const TF_Operation** initializer) {
  const int64_t dims[] = {rows, columns};
  TF_Tensor* initial = TF_AllocateTensor(TF_FLOAT, dims, 2, rows * columns * sizeof(float));
  float* values = TF_TensorData(initial);
  for (int64_t i = 0; i < rows * columns; ++i) values[i] = uniform();
  const TF_Output made = source("VariableV2", TF_FLOAT, dims, 2);
  *initializer = APPLY("Assign", made, constant(initial)).oper;
  return made;
}

// ---- Training ----

static void draw_batch(float (*points)[2], int64_t* labels) {
  for (int i = 0; i < kBatch; ++i) {
    const float x = points[i][0] = uniform();
    const float y = points[i][1] = uniform();
    labels[i] = x * x + y * y < 0.6f;
  }
}

int main(void) {
  graph = TF_NewGraph();
  status = TF_NewStatus();
  const int64_t batch_dims[] = {kBatch, 2};
  const TF_Output points = source("Placeholder", TF_FLOAT, batch_dims, 2);
  const TF_Output labels = source("Placeholder", TF_INT64, batch_dims, 1);

  const int64_t sizes[kVariables][2] = {{2, kHidden}, {1, kHidden}, {kHidden, kClasses}, {1, kClasses}};
  TF_Output weights[kVariables];
  const TF_Operation* initializers[kVariables];
  for (int i = 0; i < kVariables; ++i) weights[i] = variable(sizes[i][0], sizes[i][1], &initializers[i]);

  const TF_Output hidden = APPLY("Tanh", APPLY("Add", APPLY("MatMul", points, weights[0]), weights[1]));
  const TF_Output logits = APPLY("Add", APPLY("MatMul", hidden, weights[2]), weights[3]);
  const TF_Output guesses = APPLY("ArgMax", logits, scalar(TF_INT32, &(int32_t){1}));
  const TF_Output losses = APPLY("SparseSoftmaxCrossEntropyWithLogits", logits, labels);
  TF_Output loss = APPLY("Mean", losses, scalar(TF_INT32, &(int32_t){0}));

  TF_Output gradients[kVariables];
  TF_AddGradients(graph, &loss, 1, weights, kVariables, NULL, status, gradients);
  check();
  const TF_Output rate = scalar(TF_FLOAT, &(float){0.3f});
  const TF_Operation* updates[kVariables];
  for (int i = 0; i < kVariables; ++i) updates[i] = APPLY("ApplyGradientDescent", weights[i], rate, gradients[i]).oper;

  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, options, status);
  check();
  TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, initializers, kVariables, NULL, status);
  check();

  // A step reads its feeds where they lie, so one pair of tensors serves for every batch.
  const TF_Output feeds[] = {points, labels};
  TF_Tensor* batch[] = {TF_AllocateTensor(TF_FLOAT, batch_dims, 2, kBatch * 2 * sizeof(float)),
                        TF_AllocateTensor(TF_INT64, batch_dims, 1, kBatch * sizeof(int64_t))};
  int64_t* const truth = TF_TensorData(batch[1]);
  TF_Tensor* result;
  for (int step = 0; step < kSteps; ++step) {
    draw_batch(TF_TensorData(batch[0]), truth);
    TF_SessionRun(session, NULL, feeds, batch, 2, &loss, &result, 1, updates, kVariables, NULL, status);
    check();
    if (step % 500 == 0) printf("step %4d  loss %.3f\n", step, *(float*)TF_TensorData(result));
    TF_DeleteTensor(result);
  }

  draw_batch(TF_TensorData(batch[0]), truth);
  TF_SessionRun(session, NULL, feeds, batch, 1, &guesses, &result, 1, NULL, 0, NULL, status);
  check();
  int right = 0;
  for (int i = 0; i < kBatch; ++i) right += ((int64_t*)TF_TensorData(result))[i] == truth[i];
  printf("accuracy %.3f\n", (double)right / kBatch);

  TF_DeleteTensor(result);
  TF_DeleteTensor(batch[0]);
  TF_DeleteTensor(batch[1]);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
