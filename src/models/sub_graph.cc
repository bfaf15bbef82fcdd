#include "models/sub_graph.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "base/error.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::NodeDef;

// Finds which of some named messages are needed, and then drops the others.
template <typename Item>
class Selection {
 public:
  using Items = google::protobuf::RepeatedPtrField<Item>;

  template <typename Name>
  Selection(Items& items, Name name_of) : items_(items), is_needed_(items.size()) {
    for (int i = 0; i < items.size(); ++i) places_.emplace(name_of(items[i]), i);
  }

  // False if there is none of that name.
  bool need(std::string_view name) {
    const auto found = places_.find(name);
    if (found == places_.end()) return false;
    if (!is_needed_[found->second]) pending_.push_back(found->second);
    is_needed_[found->second] = true;
    return true;
  }

  // Gives each needed item once, and then null.
  const Item* next() {
    if (pending_.empty()) return nullptr;
    const int place = pending_.back();
    pending_.pop_back();
    return &items_[place];
  }

  void drop_others() {
    int kept = 0;
    for (int i = 0; i < items_.size(); ++i) {
      if (is_needed_[i]) items_.SwapElements(kept++, i);
    }
    items_.DeleteSubrange(kept, items_.size() - kept);
  }

 private:
  Items& items_;
  absl::flat_hash_map<std::string_view, int> places_;
  std::vector<bool> is_needed_;
  std::vector<int> pending_;
};

using Functions = Selection<tensorflow::FunctionDef>;

void need_functions(const google::protobuf::Map<std::string, tensorflow::AttrValue>& attrs, Functions& functions) {
  const auto need = [&](const tensorflow::NameAttrList& function) {
    functions.need(function.name());
    need_functions(function.attr(), functions);
  };
  for (const auto& [name, value] : attrs) {
    if (value.has_func()) need(value.func());
    std::ranges::for_each(value.list().func(), need);
  }
}

void keep_functions(tensorflow::GraphDef& graph) {
  tensorflow::FunctionDefLibrary& library = *graph.mutable_library();
  Functions functions(*library.mutable_function(),
                      [](const tensorflow::FunctionDef& def) -> const std::string& { return def.signature().name(); });
  Selection gradients(*library.mutable_gradient(),
                      [](const tensorflow::GradientDef& def) -> const std::string& { return def.function_name(); });
  const auto need_for = [&](const NodeDef& node) {
    functions.need(node.op());
    need_functions(node.attr(), functions);
  };
  std::ranges::for_each(graph.node(), need_for);
  while (const tensorflow::FunctionDef* function = functions.next()) {
    std::ranges::for_each(function->node_def(), need_for);
    if (gradients.need(function->signature().name())) functions.need(gradients.next()->gradient_func());
  }
  functions.drop_others();
  gradients.drop_others();
}

}  // namespace

std::string_view node_of_input(std::string_view input) {
  if (input.starts_with('^')) input.remove_prefix(1);
  return input.substr(0, input.find(':'));
}

void keep_sub_graph(tensorflow::GraphDef& graph, const std::vector<std::string>& nodes) {
  Selection selection(*graph.mutable_node(), [](const NodeDef& node) -> const std::string& { return node.name(); });
  for (const std::string& name : nodes) {
    if (!selection.need(node_of_input(name))) throw not_found("{} is not in graph", name);
  }
  while (const NodeDef* node = selection.next()) {
    for (const std::string& input : node->input()) {
      if (!selection.need(node_of_input(input))) {
        throw invalid_argument("The input '{}' of node '{}' is not in the graph", input, node->name());
      }
    }
    if (const auto colocated = node->attr().find("_class"); colocated != node->attr().end()) {
      constexpr std::string_view kPrefix = "loc:@";
      for (const std::string_view entry : colocated->second.list().s()) {
        if (entry.starts_with(kPrefix)) selection.need(entry.substr(kPrefix.size()));
      }
    }
  }
  selection.drop_others();
  if (graph.has_library()) keep_functions(graph);
}

}  // namespace tensormill
