// Attributes as the plain Python values of casters.h. Strings are bytes. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include "graph/op_def.h"

namespace tensormill::python {

// Each value is read as the kind that `op` declares for it.
Attrs attrs_from_python(const OpDef& op, const nanobind::dict& values);

// A function is given as its name.
nanobind::object to_python(const Attr& attr);

}  // namespace tensormill::python
