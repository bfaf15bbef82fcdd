// Functions, apart from any graph and within one.
#include <functional>

#include "c_api/graphs.h"
#include "c_api/messages.h"
#include "graph/function_export.h"
#include "graph/function_library.h"
#include "tensormill/graph.pb.h"

using namespace tensormill;
using namespace tensormill::c_api;

struct TF_Function {
  tensorflow::FunctionDef def;
  tensorflow::FunctionDefLibrary callees;  // What its body's loops and other nodes name, if it was made from a graph.
};

namespace {

std::vector<std::string> names_of(const char* const* names, int count) {
  std::vector<std::string> checked;
  for (int i = 0; names != nullptr && i < count; ++i) checked.push_back(text_of(names[i], "name of an output"));
  return checked;
}

void add_to(FunctionLibrary& library, const TF_Function& function) {
  for (const tensorflow::FunctionDef& callee : function.callees.function()) library.add(callee);
  library.add(function.def);
}

}  // namespace

TF_Function* TF_GraphToFunctionWithControlOutputs(const TF_Graph* graph, const char* name, unsigned char append_hash,
                                                  int op_count, const TF_Operation* const* ops, int input_count,
                                                  const TF_Output* inputs, int output_count, const TF_Output* outputs,
                                                  const char* const* output_names, int control_count,
                                                  const TF_Operation* const* controls, const char* const* control_names,
                                                  const TF_FunctionOptions*, const char* description,
                                                  TF_Status* status) {
  return guarded(status, [&] {
    FunctionOutline outline{.name = text_of(name, "function's name"),
                            .description = description != nullptr ? description : "",
                            .inputs = outputs_of(required(graph, "graph"), inputs, input_count, "inputs"),
                            .outputs = outputs_of(*graph, outputs, output_count, "outputs"),
                            .control_outputs = nodes_of(*graph, controls, control_count, "control outputs"),
                            .output_names = names_of(output_names, output_count),
                            .control_output_names = names_of(control_names, control_count)};
    if (op_count != -1) outline.nodes = nodes_of(*graph, ops, op_count, "operations");

    auto function = std::make_unique<TF_Function>();
    export_function(*graph, outline, function->callees);
    const size_t hash = append_hash != 0 ? std::hash<std::string>()(serialized(function->callees)) : 0;
    function->def = std::move(*function->callees.mutable_function()->rbegin());
    function->callees.mutable_function()->RemoveLast();
    if (append_hash != 0) function->def.mutable_signature()->set_name(fmt::format("{}_{:016x}", outline.name, hash));
    return function.release();
  });
}

TF_Function* TF_GraphToFunction(const TF_Graph* graph, const char* name, unsigned char append_hash, int op_count,
                                const TF_Operation* const* ops, int input_count, const TF_Output* inputs,
                                int output_count, const TF_Output* outputs, const char* const* output_names,
                                const TF_FunctionOptions* options, const char* description, TF_Status* status) {
  return TF_GraphToFunctionWithControlOutputs(graph, name, append_hash, op_count, ops, input_count, inputs,
                                              output_count, outputs, output_names, 0, nullptr, nullptr, options,
                                              description, status);
}

TF_Function* TF_FunctionImportFunctionDef(const void* function_def, size_t length, TF_Status* status) {
  return guarded(status, [&] {
    return new TF_Function{parse_argument<tensorflow::FunctionDef>(bytes_of(function_def, length, "FunctionDef"))};
  });
}

void TF_FunctionToFunctionDef(TF_Function* function, TF_Buffer* function_def, TF_Status* status) {
  guarded(status, [&] { fill_buffer(function_def, serialized(required(function, "function").def)); });
}

void TF_DeleteFunction(TF_Function* function) { delete function; }

const char* TF_FunctionName(TF_Function* function) {
  return function != nullptr ? function->def.signature().name().c_str() : nullptr;
}

void TF_FunctionSetAttrValueProto(TF_Function* function, const char* name, const void* proto, size_t length,
                                  TF_Status* status) {
  guarded(status, [&] {
    auto value = parse_argument<tensorflow::AttrValue>(bytes_of(proto, length, "AttrValue"));
    (*required(function, "function").def.mutable_attr())[text_of(name, "attribute's name")] = std::move(value);
  });
}

void TF_FunctionGetAttrValueProto(TF_Function* function, const char* name, TF_Buffer* proto, TF_Status* status) {
  guarded(status, [&] {
    const auto& attrs = required(function, "function").def.attr();
    const auto found = attrs.find(text_of(name, "attribute's name"));
    if (found == attrs.end()) {
      throw invalid_argument("Function '{}' has no attribute '{}'", TF_FunctionName(function), name);
    }
    fill_buffer(proto, serialized(found->second));
  });
}

void TF_GraphCopyFunction(TF_Graph* graph, const TF_Function* function, const TF_Function* gradient,
                          TF_Status* status) {
  guarded(status, [&] {
    FunctionLibrary& library = FunctionLibrary::of(required(graph, "graph"));
    add_to(library, required(function, "function"));
    if (gradient == nullptr) return;
    add_to(library, *gradient);
    library.set_gradient(function->def.signature().name(), gradient->def.signature().name());
  });
}

int TF_GraphNumFunctions(TF_Graph* graph) {
  return or_zero([&] { return static_cast<int>(FunctionLibrary::of(required(graph, "graph")).all().size()); });
}

int TF_GraphGetFunctions(TF_Graph* graph, TF_Function** new_functions, int capacity, TF_Status* status) {
  return guarded(status, [&] {
    check_array(new_functions, capacity, "functions to fill");
    std::vector<std::unique_ptr<TF_Function>> copies;
    for (const tensorflow::FunctionDef* def : FunctionLibrary::of(required(graph, "graph")).all()) {
      if (std::ssize(copies) < capacity) copies.push_back(std::make_unique<TF_Function>(TF_Function{*def}));
    }
    for (std::unique_ptr<TF_Function>& copy : copies) *new_functions++ = copy.release();
    return static_cast<int>(copies.size());
  });
}
