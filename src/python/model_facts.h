// What stored models say of themselves, for callers that would rather not load Python's protobuf.
#pragma once

#include "models/meta_graph.h"
#include "python/bindings.h"

namespace tensormill::python {

void bind_model_facts(nb::module_& module, nb::class_<MetaGraph>& meta_graph_class);

}  // namespace tensormill::python
