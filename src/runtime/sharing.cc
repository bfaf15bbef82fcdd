#include "runtime/sharing.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <string_view>
#include <type_traits>
#include <variant>

namespace tensormill {
namespace {

using Kind = Vertex::Kind;

// Enough for shapes, axes and rates. Larger constants are seldom equal, and slow to compare.
constexpr int64_t kLargestSharedConstant = 64;

bool is_shareable(const Vertex& vertex) {
  if (vertex.kind == Kind::kConstant) {
    return kPlainTypes.contains(vertex.constant.dtype()) && vertex.constant.size() <= kLargestSharedConstant;
  }
  return is_pure(vertex) && std::ranges::all_of(vertex.inputs, [](const Vertex::Input& input) {
           return input.source.variable == nullptr;
         });
}

size_t hash_of(const Attr& attr) {
  return std::visit(
      []<typename T>(const T& value) -> size_t {
        if constexpr (std::is_default_constructible_v<absl::Hash<T>>) return absl::HashOf(value);
        return 0;
      },
      attr.variant());
}

size_t hash_of(const Vertex& vertex) {
  if (const Tensor& value = vertex.constant) {
    return absl::HashOf(value.dtype(), value.dims(), std::string_view(value.data<char>(), value.bytes()));
  }
  size_t hash = absl::HashOf(&vertex.node->op(), vertex.device, vertex.controls);
  for (const Vertex::Input& input : vertex.inputs) hash = absl::HashOf(hash, input.source);
  for (const AttrDef& def : vertex.node->op().attrs()) hash = absl::HashOf(hash, hash_of(vertex.node->attr(def.name)));
  return hash;
}

bool gives_the_same(const Vertex& a, const Vertex& b) {
  if (a.kind != b.kind) return false;
  if (a.kind == Kind::kConstant) return a.constant == b.constant;
  return &a.node->op() == &b.node->op() && a.device == b.device && a.controls == b.controls &&
         std::ranges::equal(a.inputs, b.inputs, {}, &Vertex::Input::source, &Vertex::Input::source) &&
         std::ranges::all_of(a.node->op().attrs(), [&](const AttrDef& def) {
           return a.node->attr(def.name).variant() == b.node->attr(def.name).variant();
         });
}

}  // namespace

int SharedVertices::add(StepGraph& graph, Vertex vertex) {
  if (is_shareable(vertex)) {
    const auto [known, is_new] = by_hash_.try_emplace(hash_of(vertex), graph.size());
    if (!is_new && gives_the_same(graph[known->second], vertex)) return known->second;
  }
  return graph.add(std::move(vertex));
}

}  // namespace tensormill
