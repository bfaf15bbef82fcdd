#include "stablehlo/branches.h"

#include <algorithm>
#include <iterator>

namespace tensormill::stablehlo {
namespace {

using ir::Value;

Contents choose(const Value& condition, Contents a, Contents b) {
  if (a.list.has_value() != b.list.has_value() || (a.list && a.list->size != b.list->size)) {
    throw unimplemented("Its branches give lists of different lengths");
  }
  if (!a.value && !b.value) return a;
  if (!a.value) a.value = full_like(b.value, 0);
  if (!b.value) b.value = full_like(a.value, 0);
  if (a.value.dims() != b.value.dims()) {
    throw unimplemented("Its branches give shapes {} and {}", to_string(a.value.dims()), to_string(b.value.dims()));
  }
  return {a.value.id() == b.value.id() ? a.value : select(condition, a.value, b.value), a.list};
}

}  // namespace

Value Logic::predicate(const Contents& contents) {
  if (!is_tensor(contents) || contents.value.size() != 1) throw invalid_argument("A predicate must be a scalar");
  return cast(reshape(contents.value, {}), DType::kBool);
}

Value Logic::truth(bool value) { return constant(builder_, Tensor::scalar(value)); }
bool Logic::is_true(const Value& x) { return builder_.is_static(x) && builder_.evaluate(x).number() != 0; }
Value Logic::both(const Value& a, const Value& b) { return is_true(a) ? b : (is_true(b) ? a : a & b); }

Value Logic::holds(const Guards& guards) {
  Value all = truth(true);
  for (const auto& [id, wanted] : guards) all = both(all, wanted ? Value(builder_, id, {}) : ~Value(builder_, id, {}));
  return all;
}

std::vector<Traced> Logic::split(const Contents& data, const Value& predicate) {
  const auto side = [&](bool wanted) {
    if (builder_.is_static(predicate)) return Traced{data, {.is_dead = is_true(predicate) != wanted}};
    return Traced{data, {.guards = {{predicate.id(), wanted}}}};
  };
  return {side(false), side(true)};
}

std::vector<Traced> Logic::merge(const std::vector<Traced>& inputs, Path& path) {
  std::optional<Traced> merged;
  Value index;
  for (int i = static_cast<int>(inputs.size()) - 1; i >= 0; --i) {
    const auto& [contents, way] = inputs[i];
    if (way.is_dead) continue;
    if (way.obstacle) throw Error(*way.obstacle);
    const Value is_live = holds(way.guards);
    index = merged ? select(is_live, i, index) : full(builder_, DType::kInt32, {}, i);
    merged =
        merged ? Traced{choose(is_live, contents, merged->contents), {.guards = either(way, merged->path)}} : inputs[i];
  }
  path.follow(merged ? merged->path : Path{.is_dead = true});
  return {{merged ? merged->contents : Contents()}, {{index}}};
}

Guards Logic::either(const Path& a, const Path& b) {
  Guards shared;
  Guards own;
  std::ranges::set_intersection(a.guards, b.guards, std::inserter(shared, shared.end()));
  std::ranges::set_symmetric_difference(a.guards, b.guards, std::inserter(own, own.end()));
  const bool are_opposite =
      own.size() == 2 && own.begin()->first == own.rbegin()->first && a.guards.size() == b.guards.size();
  if (!are_opposite) shared.emplace((holds(a.guards) | holds(b.guards)).id(), true);
  return shared;
}

}  // namespace tensormill::stablehlo
