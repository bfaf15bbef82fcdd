// The operators on values of the graph, beyond the arithmetic of graph/expression.h. `==` and `!` keep their plain
// meanings, of being the same value and being empty; the ops are ops::Equal and `~`.
#pragma once

#include "graph/expression.h"  // IWYU pragma: export

namespace tensormill {

inline Output operator%(Term x, Term y) { return apply_binary("FloorMod", x, y); }
inline Output operator<(Term x, Term y) { return apply_binary("Less", x, y); }
inline Output operator<=(Term x, Term y) { return apply_binary("LessEqual", x, y); }
inline Output operator>(Term x, Term y) { return apply_binary("Greater", x, y); }
inline Output operator>=(Term x, Term y) { return apply_binary("GreaterEqual", x, y); }
inline Output operator&(Output x, Output y) { return apply_binary("LogicalAnd", x, y); }
inline Output operator|(Output x, Output y) { return apply_binary("LogicalOr", x, y); }
inline Output operator~(Output x) { return apply("LogicalNot", {x}); }

}  // namespace tensormill
