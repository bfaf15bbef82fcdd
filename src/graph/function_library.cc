#include "graph/function_library.h"

#include "formats/messages.h"
#include "graph/op_def.h"
#include "tensormill/graph.pb.h"

namespace tensormill {

using tensorflow::FunctionDef;

void FunctionLibrary::add(const FunctionDef& function) {
  const std::string& name = function.signature().name();
  if (OpRegistry::global().find_or_null(name) != nullptr) {
    throw invalid_argument("Cannot add function '{}', since an op has that name", name);
  }
  const auto bytes_of = [](const FunctionDef& def) { return serialize_message(def, MessageForm::kBinary); };
  const std::scoped_lock lock(mutex_);
  Entry& entry = functions_[name];
  if (!entry.function) {
    entry.function = std::make_shared<const FunctionDef>(function);
  } else if (bytes_of(*entry.function) != bytes_of(function)) {
    throw invalid_argument("Cannot add function '{}', since a different function has that name", name);
  }
  entry.is_imported = false;
}

void FunctionLibrary::add_imported(const std::shared_ptr<const tensorflow::FunctionDefLibrary>& library) {
  std::map<std::string, std::string> gradients;
  for (const auto& entry : library->gradient()) gradients.emplace(entry.function_name(), entry.gradient_func());
  const std::scoped_lock lock(mutex_);
  for (const FunctionDef& function : library->function()) {
    const std::string& name = function.signature().name();
    const bool is_new = functions_.try_emplace(name, Entry{{library, &function}, true}).second;
    if (is_new) gradients_.insert(gradients.extract(name));
  }
}

void FunctionLibrary::set_gradient(const std::string& function, const std::string& gradient) {
  const std::scoped_lock lock(mutex_);
  const std::string& known = gradients_.try_emplace(function, gradient).first->second;
  if (known != gradient) throw invalid_argument("Function '{}' already has the gradient '{}'", function, known);
}

std::string FunctionLibrary::gradient_of(const std::string& function) const {
  const std::scoped_lock lock(mutex_);
  const auto found = gradients_.find(function);
  return found != gradients_.end() ? found->second : "";
}

const FunctionDef* FunctionLibrary::find(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = functions_.find(name);
  return found != functions_.end() ? found->second.function.get() : nullptr;
}

std::vector<const FunctionDef*> FunctionLibrary::all() const {
  const std::scoped_lock lock(mutex_);
  std::vector<const FunctionDef*> functions;
  for (const auto& [name, entry] : functions_) functions.push_back(entry.function.get());
  return functions;
}

std::vector<const FunctionDef*> FunctionLibrary::added() const {
  const std::scoped_lock lock(mutex_);
  std::vector<const FunctionDef*> functions;
  for (const auto& [name, entry] : functions_) {
    if (!entry.is_imported) functions.push_back(entry.function.get());
  }
  return functions;
}

}  // namespace tensormill
