// Tensormill from C, under the names and with the binary interface of libtensorflow 2. See docs/c_api.md.
//
// A function that takes a TF_Status sets it, to TF_OK if all went well. What a TF_New function gives is the caller's,
// to end with its TF_Delete function; those all accept null. Arguments are not kept after a call unless that is said.
//
// Any thread may use a graph, an operation, a session or a context, or read a tensor. The other objects are for one
// thread at a time.
#ifndef TENSORMILL_C_API_H
#define TENSORMILL_C_API_H

#include <stddef.h>
#include <stdint.h>
#ifndef __cplusplus
#include <stdbool.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

// The version of libtensorflow whose interface this is, then Tensormill's: "2.19.0+tensormill.0.3.0".
const char* TF_Version(void);

// ---- Statuses ----

typedef enum TF_Code {
  TF_OK = 0,
  TF_CANCELLED = 1,
  TF_UNKNOWN = 2,
  TF_INVALID_ARGUMENT = 3,
  TF_DEADLINE_EXCEEDED = 4,
  TF_NOT_FOUND = 5,
  TF_ALREADY_EXISTS = 6,
  TF_PERMISSION_DENIED = 7,
  TF_RESOURCE_EXHAUSTED = 8,
  TF_FAILED_PRECONDITION = 9,
  TF_ABORTED = 10,
  TF_OUT_OF_RANGE = 11,
  TF_UNIMPLEMENTED = 12,
  TF_INTERNAL = 13,
  TF_UNAVAILABLE = 14,
  TF_DATA_LOSS = 15,
  TF_UNAUTHENTICATED = 16,
} TF_Code;

typedef struct TF_Status TF_Status;

TF_Status* TF_NewStatus(void);
void TF_DeleteStatus(TF_Status* status);
void TF_SetStatus(TF_Status* status, TF_Code code, const char* message);
TF_Code TF_GetCode(const TF_Status* status);
const char* TF_Message(const TF_Status* status);  // Empty for TF_OK. It lasts until the status is set again.

// Notes that travel with an error, until the status is set again.
typedef void (*TF_PayloadVisitor)(const char* key, const char* value, void* capture);
void TF_SetPayload(TF_Status* status, const char* key, const char* value);
void TF_ForEachPayload(const TF_Status* status, TF_PayloadVisitor visit, void* capture);

// ---- Buffers ----

// Bytes, usually a serialized protocol buffer. A function that fills one needs it empty, as TF_NewBuffer makes it.
typedef struct TF_Buffer {
  const void* data;
  size_t length;
  void (*data_deallocator)(void* data, size_t length);  // TF_DeleteBuffer calls it, unless it is null.
} TF_Buffer;

TF_Buffer* TF_NewBuffer(void);
TF_Buffer* TF_NewBufferFromString(const void* bytes, size_t length);  // Holds a copy.
void TF_DeleteBuffer(TF_Buffer* buffer);
TF_Buffer TF_GetBuffer(TF_Buffer* buffer);

typedef struct TF_StringView {
  const char* data;
  size_t len;
} TF_StringView;

// ---- Strings ----

typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,   // Up to 22 bytes, in the element itself.
  TF_TSTR_LARGE = 1,   // In a block from malloc, which the element owns.
  TF_TSTR_OFFSET = 2,  // At a distance from the element.
  TF_TSTR_VIEW = 3,    // Someone else's.
} TF_TString_Type;

// One element of a TF_STRING tensor. All zeros is the empty string.
typedef struct TF_TString {
  size_t words[3];
} TF_TString;

void TF_StringInit(TF_TString* string);
void TF_StringCopy(TF_TString* string, const char* bytes, size_t size);
void TF_StringAssignView(TF_TString* string, const char* bytes, size_t size);  // The bytes must outlast its use.
void TF_StringDealloc(TF_TString* string);                                     // Frees its block.
const char* TF_StringGetDataPointer(const TF_TString* string);
size_t TF_StringGetSize(const TF_TString* string);
size_t TF_StringGetCapacity(const TF_TString* string);
TF_TString_Type TF_StringGetType(const TF_TString* string);

// Other spellings that programs use, and the macro by which they tell that strings have this form.
#define TF_TString_Init TF_StringInit
#define TF_TString_Copy TF_StringCopy
#define TF_TString_AssignView TF_StringAssignView
#define TF_TString_Dealloc TF_StringDealloc
#define TF_TString_GetDataPointer TF_StringGetDataPointer
#define TF_TString_GetSize TF_StringGetSize
#define TENSORFLOW_C_TF_TSTRING_H_

// ---- Tensors ----

typedef enum TF_DataType {
  TF_FLOAT = 1,
  TF_DOUBLE = 2,
  TF_INT32 = 3,
  TF_UINT8 = 4,
  TF_INT16 = 5,
  TF_INT8 = 6,
  TF_STRING = 7,
  TF_COMPLEX64 = 8,
  TF_COMPLEX = 8,
  TF_INT64 = 9,
  TF_BOOL = 10,
  TF_QINT8 = 11,  // No op takes the five quantized types.
  TF_QUINT8 = 12,
  TF_QINT32 = 13,
  TF_BFLOAT16 = 14,
  TF_QINT16 = 15,
  TF_QUINT16 = 16,
  TF_UINT16 = 17,
  TF_COMPLEX128 = 18,
  TF_HALF = 19,
  TF_RESOURCE = 20,  // A tensor of this type or the next is opaque: it can be fetched, and fed again.
  TF_VARIANT = 21,
  TF_UINT32 = 22,
  TF_UINT64 = 23,
} TF_DataType;

size_t TF_DataTypeSize(TF_DataType type);  // Zero for strings, resources and variants.

// A dense array in row-major order. A string tensor that the library gives owns its strings. In one that the caller
// makes they stay the caller's, to end with TF_StringDealloc.
typedef struct TF_Tensor TF_Tensor;

// Uses `data` where it lies, and calls `deallocator` exactly once, when that is over. Gives null, having called it, if
// the shape is invalid or needs more than `length` bytes.
TF_Tensor* TF_NewTensor(TF_DataType type, const int64_t* dims, int rank, void* data, size_t length,
                        void (*deallocator)(void* data, size_t length, void* argument), void* argument);

// Numbers start uninitialised, and strings empty. Gives null as TF_NewTensor does, or if there is not the memory.
TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int rank, size_t length);
void TF_DeleteTensor(TF_Tensor* tensor);

TF_DataType TF_TensorType(const TF_Tensor* tensor);
int TF_NumDims(const TF_Tensor* tensor);
int64_t TF_Dim(const TF_Tensor* tensor, int axis);  // -1 if there is no such axis.
int64_t TF_TensorElementCount(const TF_Tensor* tensor);
size_t TF_TensorByteSize(const TF_Tensor* tensor);
void* TF_TensorData(const TF_Tensor* tensor);
size_t TF_TensorDefaultAlignment(void);
bool TF_TensorIsAligned(const TF_Tensor* tensor);

// `tensor` if the library made its memory and no other tensor shares it. Otherwise null.
TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor);

void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int rank);

// Makes `to` share the bytes of `from`, under a type and shape that take just as many.
void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to, const int64_t* dims, int rank,
                          TF_Status* status);

// Gives `to` the type, shape and elements of a serialized TensorProto.
void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status);

// ---- Graphs ----

typedef struct TF_Graph TF_Graph;
typedef struct TF_Operation TF_Operation;  // Its graph owns it, and the strings that it gives.

typedef struct TF_Input {
  TF_Operation* oper;
  int index;
} TF_Input;

typedef struct TF_Output {
  TF_Operation* oper;
  int index;
} TF_Output;

TF_Graph* TF_NewGraph(void);
void TF_DeleteGraph(TF_Graph* graph);  // It lives on until its sessions are deleted too.

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name);  // Or null.

// Start with `*position` at zero. Gives null after the last.
TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position);

// What is known of a shape before a step runs. An unknown rank or extent is -1.
int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status);
void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int rank, TF_Status* status);
void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims, int rank, TF_Status* status);

// Whether the graph alone decides the value. If so, `*result` is a new tensor.
unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result, TF_Status* status);

// ---- Making an operation ----

// TF_FinishOperation reports any mistake in the calls before it, and ends the description whether or not it succeeds.
typedef struct TF_OperationDescription TF_OperationDescription;

TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type, const char* name);
TF_Operation* TF_FinishOperation(TF_OperationDescription* op, TF_Status* status);

// One call for each input of the op's signature, in order.
void TF_AddInput(TF_OperationDescription* op, TF_Output input);
void TF_AddInputList(TF_OperationDescription* op, const TF_Output* inputs, int count);

void TF_AddControlInput(TF_OperationDescription* op, TF_Operation* input);
void TF_SetDevice(TF_OperationDescription* op, const char* device);
void TF_ColocateWith(TF_OperationDescription* op, TF_Operation* other);

void TF_SetAttrInt(TF_OperationDescription* op, const char* name, int64_t value);
void TF_SetAttrFloat(TF_OperationDescription* op, const char* name, float value);
void TF_SetAttrBool(TF_OperationDescription* op, const char* name, unsigned char value);
void TF_SetAttrType(TF_OperationDescription* op, const char* name, TF_DataType value);
void TF_SetAttrString(TF_OperationDescription* op, const char* name, const void* value, size_t length);
void TF_SetAttrShape(TF_OperationDescription* op, const char* name, const int64_t* dims, int rank);
void TF_SetAttrTensor(TF_OperationDescription* op, const char* name, TF_Tensor* value, TF_Status* status);
void TF_SetAttrFuncName(TF_OperationDescription* op, const char* name, const char* function, size_t length);
void TF_SetAttrPlaceholder(TF_OperationDescription* op, const char* name, const char* placeholder);

void TF_SetAttrIntList(TF_OperationDescription* op, const char* name, const int64_t* values, int count);
void TF_SetAttrFloatList(TF_OperationDescription* op, const char* name, const float* values, int count);
void TF_SetAttrBoolList(TF_OperationDescription* op, const char* name, const unsigned char* values, int count);
void TF_SetAttrTypeList(TF_OperationDescription* op, const char* name, const TF_DataType* values, int count);
void TF_SetAttrStringList(TF_OperationDescription* op, const char* name, const void* const* values,
                          const size_t* lengths, int count);
void TF_SetAttrShapeList(TF_OperationDescription* op, const char* name, const int64_t* const* dims, const int* ranks,
                         int count);
void TF_SetAttrTensorList(TF_OperationDescription* op, const char* name, TF_Tensor* const* values, int count,
                          TF_Status* status);

// From serialized messages: an AttrValue, or TensorShapeProtos.
void TF_SetAttrValueProto(TF_OperationDescription* op, const char* name, const void* proto, size_t length,
                          TF_Status* status);
void TF_SetAttrTensorShapeProto(TF_OperationDescription* op, const char* name, const void* proto, size_t length,
                                TF_Status* status);
void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* op, const char* name, const void* const* protos,
                                    const size_t* lengths, int count, TF_Status* status);

// ---- Reading an operation ----
//
// Given a null operation or an index out of range, those without a status give zero or null. Those that fill an array
// write at most `capacity` items.

const char* TF_OperationName(TF_Operation* op);
const char* TF_OperationOpType(TF_Operation* op);
const char* TF_OperationDevice(TF_Operation* op);

int TF_OperationNumInputs(TF_Operation* op);
int TF_OperationNumOutputs(TF_Operation* op);

// The type of a reference to a variable is its elements' plus 100.
TF_DataType TF_OperationInputType(TF_Input input);
TF_DataType TF_OperationOutputType(TF_Output output);

// How many tensors an argument of the op's signature stands for.
int TF_OperationInputListLength(TF_Operation* op, const char* argument, TF_Status* status);
int TF_OperationOutputListLength(TF_Operation* op, const char* argument, TF_Status* status);

// Edges. A function that gives a number gives how many there are in all.
TF_Output TF_OperationInput(TF_Input input);
void TF_OperationAllInputs(TF_Operation* op, TF_Output* inputs, int capacity);
int TF_OperationOutputNumConsumers(TF_Output output);
int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int capacity);
int TF_OperationNumControlInputs(TF_Operation* op);
int TF_OperationGetControlInputs(TF_Operation* op, TF_Operation** inputs, int capacity);
int TF_OperationNumControlOutputs(TF_Operation* op);
int TF_OperationGetControlOutputs(TF_Operation* op, TF_Operation** outputs, int capacity);

typedef enum TF_AttrType {
  TF_ATTR_STRING = 0,
  TF_ATTR_INT = 1,
  TF_ATTR_FLOAT = 2,
  TF_ATTR_BOOL = 3,
  TF_ATTR_TYPE = 4,
  TF_ATTR_SHAPE = 5,
  TF_ATTR_TENSOR = 6,
  TF_ATTR_PLACEHOLDER = 7,
  TF_ATTR_FUNC = 8,
} TF_AttrType;

typedef struct TF_AttrMetadata {
  unsigned char is_list;
  int64_t list_size;   // -1 if it is no list.
  TF_AttrType type;    // Of the value, or of a list's items.
  int64_t total_size;  // The bytes of all its strings, or the extents of all its shapes. Otherwise -1.
} TF_AttrMetadata;

int TF_OperationGetNumAttrs(TF_Operation* op);
int TF_OperationGetAttrNameLength(TF_Operation* op, int index);                            // Or -1.
void TF_OperationGetAttrName(TF_Operation* op, int index, char* name, TF_Status* status);  // Adds no terminator.
TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* op, const char* name, TF_Status* status);

void TF_OperationGetAttrInt(TF_Operation* op, const char* name, int64_t* value, TF_Status* status);
void TF_OperationGetAttrFloat(TF_Operation* op, const char* name, float* value, TF_Status* status);
void TF_OperationGetAttrBool(TF_Operation* op, const char* name, unsigned char* value, TF_Status* status);
void TF_OperationGetAttrType(TF_Operation* op, const char* name, TF_DataType* value, TF_Status* status);
void TF_OperationGetAttrString(TF_Operation* op, const char* name, void* value, size_t capacity, TF_Status* status);
void TF_OperationGetAttrShape(TF_Operation* op, const char* name, int64_t* dims, int capacity, TF_Status* status);
void TF_OperationGetAttrTensor(TF_Operation* op, const char* name, TF_Tensor** new_tensor, TF_Status* status);

void TF_OperationGetAttrIntList(TF_Operation* op, const char* name, int64_t* values, int capacity, TF_Status* status);
void TF_OperationGetAttrFloatList(TF_Operation* op, const char* name, float* values, int capacity, TF_Status* status);
void TF_OperationGetAttrBoolList(TF_Operation* op, const char* name, unsigned char* values, int capacity,
                                 TF_Status* status);
void TF_OperationGetAttrTypeList(TF_Operation* op, const char* name, TF_DataType* values, int capacity,
                                 TF_Status* status);
void TF_OperationGetAttrTensorList(TF_Operation* op, const char* name, TF_Tensor** new_tensors, int capacity,
                                   TF_Status* status);

// The items point into `storage`, which needs room for the metadata's total_size.
void TF_OperationGetAttrStringList(TF_Operation* op, const char* name, void** values, size_t* lengths, int capacity,
                                   void* storage, size_t storage_size, TF_Status* status);
void TF_OperationGetAttrShapeList(TF_Operation* op, const char* name, int64_t** dims, int* ranks, int capacity,
                                  int64_t* storage, int storage_size, TF_Status* status);

// As serialized messages: an AttrValue, or TensorShapeProtos.
void TF_OperationGetAttrValueProto(TF_Operation* op, const char* name, TF_Buffer* proto, TF_Status* status);
void TF_OperationGetAttrTensorShapeProto(TF_Operation* op, const char* name, TF_Buffer* proto, TF_Status* status);
void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* op, const char* name, TF_Buffer** new_protos, int capacity,
                                             TF_Status* status);

// ---- Export and import ----

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status);
void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status);
void TF_OperationToNodeDef(TF_Operation* op, TF_Buffer* node_def, TF_Status* status);

// In these options, a name is one that the GraphDef has, and an operation or output is of the graph that receives it.
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void);
void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options);
void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix);
void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options, const char* device);

// Whether a name or the prefix gains a suffix if it is taken. By default that is an error.
void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options, unsigned char uniquify);
void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options, unsigned char uniquify);

// Stand-ins for a stored tensor, and for a stored node as a control input.
void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options, const char* name, int index,
                                             TF_Output replacement);
void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* options, const char* name,
                                                    TF_Operation* replacement);

// Everything imported runs after `op`.
void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options, TF_Operation* op);

// What the results should hold, in order.
void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options, const char* name, int index);
void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options, const char* name);
int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* options);
int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* options);

// It owns the arrays that it gives.
typedef struct TF_ImportGraphDefResults TF_ImportGraphDefResults;

void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results);
void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* count, TF_Output** outputs);
void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* count, TF_Operation*** ops);

// The stand-ins whose names the GraphDef lacks. That for a control input has the index -1.
void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results, int* count,
                                                        const char*** names, int** indices);

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
                            TF_Status* status);
TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph, const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options, TF_Status* status);
void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options, TF_Output* outputs, int count,
                                             TF_Status* status);

// ---- Gradients ----

// Adds operations for the derivative of the sum of `ys` by each of `xs`, and puts them in `gradients`. `initial` is
// null, or has a gradient for each y in place of ones. It is an error if no y depends on an x.
void TF_AddGradients(TF_Graph* graph, TF_Output* ys, int y_count, TF_Output* xs, int x_count, TF_Output* initial,
                     TF_Status* status, TF_Output* gradients);

// The same under a name scope, which must be unused. Null means "gradients", made unique.
void TF_AddGradientsWithPrefix(TF_Graph* graph, const char* prefix, TF_Output* ys, int y_count, TF_Output* xs,
                               int x_count, TF_Output* initial, TF_Status* status, TF_Output* gradients);

// ---- Loops ----

// A loop in the making. Build its test in cond_graph and its body in body_graph, each from that graph's inputs; set
// cond_output, body_outputs and name; and end it with TF_FinishWhile or TF_AbortWhile, which delete both graphs.
typedef struct TF_WhileParams {
  const int ninputs;
  TF_Graph* const cond_graph;
  const TF_Output* const cond_inputs;
  TF_Output cond_output;
  TF_Graph* const body_graph;
  const TF_Output* const body_inputs;
  TF_Output* const body_outputs;
  const char* name;
} TF_WhileParams;

TF_WhileParams TF_NewWhile(TF_Graph* graph, TF_Output* initial, int count, TF_Status* status);
void TF_FinishWhile(const TF_WhileParams* loop, TF_Status* status, TF_Output* results);
void TF_AbortWhile(const TF_WhileParams* loop);

// ---- Functions ----

typedef struct TF_Function TF_Function;
typedef struct TF_FunctionOptions TF_FunctionOptions;  // There are none: pass null.

// A function whose body is `ops`, or with an `op_count` of -1 every operation but those of the inputs. The arrays of
// names and the description may be null.
TF_Function* TF_GraphToFunction(const TF_Graph* graph, const char* name, unsigned char append_hash, int op_count,
                                const TF_Operation* const* ops, int input_count, const TF_Output* inputs,
                                int output_count, const TF_Output* outputs, const char* const* output_names,
                                const TF_FunctionOptions* options, const char* description, TF_Status* status);

// The same, with operations that every call runs for their effects.
TF_Function* TF_GraphToFunctionWithControlOutputs(const TF_Graph* graph, const char* name, unsigned char append_hash,
                                                  int op_count, const TF_Operation* const* ops, int input_count,
                                                  const TF_Output* inputs, int output_count, const TF_Output* outputs,
                                                  const char* const* output_names, int control_count,
                                                  const TF_Operation* const* controls, const char* const* control_names,
                                                  const TF_FunctionOptions* options, const char* description,
                                                  TF_Status* status);

TF_Function* TF_FunctionImportFunctionDef(const void* function_def, size_t length, TF_Status* status);
void TF_FunctionToFunctionDef(TF_Function* function, TF_Buffer* function_def, TF_Status* status);
void TF_DeleteFunction(TF_Function* function);
const char* TF_FunctionName(TF_Function* function);

// As a serialized AttrValue.
void TF_FunctionSetAttrValueProto(TF_Function* function, const char* name, const void* proto, size_t length,
                                  TF_Status* status);
void TF_FunctionGetAttrValueProto(TF_Function* function, const char* name, TF_Buffer* proto, TF_Status* status);

// From now on the function's name serves as an op type in this graph. `gradient` is null, or a function that takes its
// inputs and the gradients of its outputs, and gives the gradients of its inputs.
void TF_GraphCopyFunction(TF_Graph* graph, const TF_Function* function, const TF_Function* gradient, TF_Status* status);

int TF_GraphNumFunctions(TF_Graph* graph);

// Gives how many it wrote.
int TF_GraphGetFunctions(TF_Graph* graph, TF_Function** new_functions, int capacity, TF_Status* status);

// ---- Ops ----

TF_Buffer* TF_GetAllOpList(void);  // A new buffer, with an OpList.

// The OpDef of an op, or of one of the graph's functions.
void TF_GraphGetOpDef(TF_Graph* graph, const char* op_type, TF_Buffer* op_def, TF_Status* status);

// A shared library of ops that was built for Tensormill. Its ops stay when the handle is deleted.
typedef struct TF_Library TF_Library;

TF_Library* TF_LoadLibrary(const char* path, TF_Status* status);
TF_Buffer TF_GetOpList(TF_Library* library);  // An OpList, which the handle owns.
void TF_DeleteLibraryHandle(TF_Library* library);

// ---- Sessions ----

typedef struct TF_SessionOptions TF_SessionOptions;

TF_SessionOptions* TF_NewSessionOptions(void);
void TF_DeleteSessionOptions(TF_SessionOptions* options);
void TF_SetTarget(TF_SessionOptions* options, const char* target);
void TF_SetConfig(TF_SessionOptions* options, const void* config_proto, size_t length, TF_Status* status);

// New buffers, with a ConfigProto and with RunOptions, for programs that have no protocol buffers of their own.
TF_Buffer* TF_CreateConfig(unsigned char enable_xla, unsigned char allow_gpu_growth, unsigned int cpu_devices);
TF_Buffer* TF_CreateRunOptions(unsigned char trace);

typedef struct TF_Session TF_Session;

// The graph may go on growing.
TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status);

// Imports the MetaGraph that has exactly these tags into `graph`, and gives a session with its variables restored and
// its tables ready. `run_options` and `meta_graph_def` may be null.
TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options, const TF_Buffer* run_options,
                                         const char* directory, const char* const* tags, int tag_count, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status);

// Cancels the runs in progress, waits for them, and frees the variables. Deleting a session closes it too.
void TF_CloseSession(TF_Session* session, TF_Status* status);
void TF_DeleteSession(TF_Session* session, TF_Status* status);

// Runs one step. `results` gains a new tensor for each fetch, or nulls on an error. `run_options` (RunOptions) and
// `run_metadata` (to fill with RunMetadata) may be null.
void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* feeds, TF_Tensor* const* values,
                   int feed_count, const TF_Output* fetches, TF_Tensor** results, int fetch_count,
                   const TF_Operation* const* targets, int target_count, TF_Buffer* run_metadata, TF_Status* status);

// One step in instalments. The set-up names all its feeds, fetches and targets, and each call then uses some of them,
// once each. The session keeps what the step has computed until it is complete, or the session is closed.
void TF_SessionPRunSetup(TF_Session* session, const TF_Output* feeds, int feed_count, const TF_Output* fetches,
                         int fetch_count, const TF_Operation* const* targets, int target_count, const char** handle,
                         TF_Status* status);
void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* feeds, TF_Tensor* const* values,
                    int feed_count, const TF_Output* fetches, TF_Tensor** results, int fetch_count,
                    const TF_Operation* const* targets, int target_count, TF_Status* status);
void TF_DeletePRunHandle(const char* handle);

// ---- Devices ----

typedef struct TF_DeviceList TF_DeviceList;  // It owns the strings that it gives.

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status);
void TF_DeleteDeviceList(TF_DeviceList* list);
int TF_DeviceListCount(const TF_DeviceList* list);
const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status);
const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status);
int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status);
uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status);  // Tells sessions apart.

// ---- Servers ----

typedef struct TF_Server TF_Server;

// One task of a cluster, from a serialized ServerDef. It serves at once, so starting it only checks that it has not
// stopped.
TF_Server* TF_NewServer(const void* server_def, size_t length, TF_Status* status);
void TF_ServerStart(TF_Server* server, TF_Status* status);
void TF_ServerStop(TF_Server* server, TF_Status* status);  // Ends its sessions and frees its port.
void TF_ServerJoin(TF_Server* server, TF_Status* status);  // Waits until another thread stops it.
const char* TF_ServerTarget(TF_Server* server);            // For TF_SetTarget. The server owns it.
void TF_DeleteServer(TF_Server* server);                   // Stops it too.

// ---- Single ops, without a graph ----
//
// Enough of the eager interface to prepare a model's inputs and read its results. Ops on variables and other resources
// need a session.

typedef struct TFE_ContextOptions TFE_ContextOptions;
typedef struct TFE_Context TFE_Context;

TFE_ContextOptions* TFE_NewContextOptions(void);
void TFE_DeleteContextOptions(TFE_ContextOptions* options);
void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* config_proto, size_t length,
                                 TF_Status* status);
TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status);
void TFE_DeleteContext(TFE_Context* context);

// It shares its elements with the tensor that it was made from, and with those that it resolves to.
typedef struct TFE_TensorHandle TFE_TensorHandle;

TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status);
void TFE_DeleteTensorHandle(TFE_TensorHandle* handle);
TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status);  // A new tensor.
TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle);
int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status);
int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int axis, TF_Status* status);
int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status);
const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status);
const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle, TF_Status* status);

// An op with its inputs and attributes, which are given as for a TF_OperationDescription.
typedef struct TFE_Op TFE_Op;

TFE_Op* TFE_NewOp(TFE_Context* context, const char* op_type, TF_Status* status);
void TFE_DeleteOp(TFE_Op* op);
void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status);
void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int count, TF_Status* status);

void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value);
void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value);
void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value);
void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value);
void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* value, size_t length);
void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims, int rank, TF_Status* status);
void TFE_OpSetAttrTensor(TFE_Op* op, const char* name, TF_Tensor* value, TF_Status* status);
void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values, int count);
void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* values, int count);
void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* values, int count);
void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* values, int count);
void TFE_OpSetAttrStringList(TFE_Op* op, const char* name, const void* const* values, const size_t* lengths, int count);
void TFE_OpSetAttrShapeList(TFE_Op* op, const char* name, const int64_t** dims, const int* ranks, int count,
                            TF_Status* status);

// `*count` is the room in `results` before the call, and the number of new handles there after it.
void TFE_Execute(TFE_Op* op, TFE_TensorHandle** results, int* count, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
