// Not inline: another library would have a vtable of its own for the handle, which a dynamic_cast here would not know.
#include "runtime/variable_handles.h"

#include <memory>

namespace tensormill {

Tensor handle_of(Variable& variable) {
  Tensor handle(DType::kResource, {});
  *handle.data<Handle>() = std::make_shared<VariableHandle>(variable);
  return handle;
}

Variable* variable_in(const Tensor& tensor) {
  if (tensor.dtype() != DType::kResource || tensor.size() != 1) return nullptr;
  const auto* handle = dynamic_cast<VariableHandle*>(tensor.data<Handle>()->get());
  return handle != nullptr ? &handle->variable : nullptr;
}

}  // namespace tensormill
