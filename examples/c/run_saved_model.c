// Runs one example of floats through a SavedModel. `tensormill inspect FOLDER` shows the names of its tensors.
//
//     run_saved_model FOLDER serving_default_x:0 StatefulPartitionedCall:0 0.5 0.1
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensormill/c_api.h>

static void fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  exit(1);
}

static void check(const TF_Status* status) {
  if (TF_GetCode(status) != TF_OK) fail("%s", TF_Message(status));
}

// "name" or "name:1". It cuts the text at the colon.
static TF_Output tensor_named(TF_Graph* graph, char* name) {
  TF_Output output = {NULL, 0};
  char* colon = strrchr(name, ':');
  if (colon != NULL) {
    char* end;
    output.index = (int)strtol(colon + 1, &end, 10);
    if (end == colon + 1 || *end != '\0') fail("'%s' is not the name of a tensor", name);
    *colon = '\0';
  }
  output.oper = TF_GraphOperationByName(graph, name);
  if (output.oper == NULL) fail("The model has no operation '%s'", name);
  return output;
}

static TF_Tensor* batch_of_one(char** numbers, int count) {
  const int64_t dims[] = {1, count};
  TF_Tensor* batch = TF_AllocateTensor(TF_FLOAT, dims, 2, count * sizeof(float));
  float* values = TF_TensorData(batch);
  for (int i = 0; i < count; ++i) {
    char* end;
    values[i] = strtof(numbers[i], &end);
    if (end == numbers[i] || *end != '\0') fail("'%s' is not a number", numbers[i]);
  }
  return batch;
}

int main(int argc, char** argv) {
  if (argc < 5) fail("Usage: run_saved_model FOLDER INPUT OUTPUT NUMBER...");
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tag = "serve";
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, argv[1], &tag, 1, graph, NULL, status);
  check(status);

  const TF_Output input = tensor_named(graph, argv[2]);
  const TF_Output output = tensor_named(graph, argv[3]);
  TF_Tensor* batch = batch_of_one(argv + 4, argc - 4);
  TF_Tensor* result;
  TF_SessionRun(session, NULL, &input, &batch, 1, &output, &result, 1, NULL, 0, NULL, status);
  check(status);
  if (TF_TensorType(result) != TF_FLOAT) fail("The output is not of floats");
  const float* values = TF_TensorData(result);
  for (int64_t i = 0; i < TF_TensorElementCount(result); ++i) printf("%g\n", values[i]);

  TF_DeleteTensor(result);
  TF_DeleteTensor(batch);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
