// The C++ client. Everything that it needs is in one namespace, which programs give a short name:
//
//     namespace tf = tensormill::client;
#pragma once

#include "client/control_flow.h"  // IWYU pragma: export
#include "client/graph.h"         // IWYU pragma: export
#include "client/operators.h"     // IWYU pragma: export
#include "client/saving.h"        // IWYU pragma: export
#include "client/session.h"       // IWYU pragma: export
#include "client/training.h"      // IWYU pragma: export
#include "client/variable.h"      // IWYU pragma: export
#include "graph/graph_def.h"      // IWYU pragma: export
#include "graph/graph_import.h"   // IWYU pragma: export
#include "graph/op_library.h"     // IWYU pragma: export
#include "models/saved_model.h"   // IWYU pragma: export
#include "tensormill/ops.h"       // IWYU pragma: export

namespace tensormill::client {

using tensormill::apply, tensormill::apply_all, tensormill::cast, tensormill::Gradient, tensormill::LoopOptions;
using tensormill::Code, tensormill::Error;
using tensormill::Dims, tensormill::DType, tensormill::kUnknown, tensormill::Shape, tensormill::Tensor;
using tensormill::export_graph_def, tensormill::import_graph_def, tensormill::load_op_library;
using tensormill::make_signature, tensormill::ModelExport, tensormill::NamedTensors, tensormill::SavedModel;
using tensormill::Node, tensormill::Output;
using tensormill::RunOptions, tensormill::SessionOptions, tensormill::SignatureRunner, tensormill::to_string;

}  // namespace tensormill::client
