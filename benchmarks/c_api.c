// The time of a trivial TF_SessionRun: one float is fed, doubled and fetched, and the result is deleted.
//
//     ninja -C build c_api_benchmark
//     build/c_api_benchmark                                             # Tensormill
//     LD_LIBRARY_PATH=/path/to/libtensorflow/lib build/c_api_benchmark  # The same binary on TensorFlow
#define _POSIX_C_SOURCE 199309L

#include <stdio.h>
#include <stdlib.h>
#include <tensormill/c_api.h>
#include <time.h>

enum { kRounds = 11, kRunsPerRound = 10000 };

static TF_Status* status;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static TF_Output finish(TF_OperationDescription* op) {
  const TF_Output output = {TF_FinishOperation(op, status), 0};
  check();
  return output;
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static int ascending(const void* a, const void* b) {
  const double x = *(const double*)a, y = *(const double*)b;
  return (x > y) - (x < y);
}

// The median of the rounds, in microseconds for each run.
static double measure(TF_Graph* graph, const char* config, size_t config_length, TF_Output x, TF_Output y) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, config, config_length, status);
  check();
  TF_Session* session = TF_NewSession(graph, options, status);
  check();
  TF_Tensor* value = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof(float));
  double times[kRounds];
  for (int round = 0; round < kRounds; ++round) {
    const double start = microseconds();
    for (int run = 0; run < kRunsPerRound; ++run) {
      *(float*)TF_TensorData(value) = (float)run;
      TF_Tensor* result;
      TF_SessionRun(session, NULL, &x, &value, 1, &y, &result, 1, NULL, 0, NULL, status);
      check();
      if (*(float*)TF_TensorData(result) != 2.0f * run) abort();
      TF_DeleteTensor(result);
    }
    times[round] = (microseconds() - start) / kRunsPerRound;
  }
  TF_DeleteTensor(value);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  qsort(times, kRounds, sizeof *times, ascending);
  return times[kRounds / 2];
}

int main(void) {
  status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_OperationDescription* op = TF_NewOperation(graph, "Placeholder", "x");
  TF_SetAttrType(op, "dtype", TF_FLOAT);
  const TF_Output x = finish(op);
  op = TF_NewOperation(graph, "AddV2", "y");
  TF_AddInput(op, x);
  TF_AddInput(op, x);
  const TF_Output y = finish(op);

  // A ConfigProto with inter_op_parallelism_threads = -1, under which TensorFlow runs ops on the caller's thread.
  static const char kOnCaller[] = "\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
  printf("%s\n", TF_Version());
  printf("  default options         %6.2f us\n", measure(graph, "", 0, x, y));
  printf("  on the caller's thread  %6.2f us\n", measure(graph, kOnCaller, sizeof kOnCaller - 1, x, y));
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
