#include "c_api/attributes.h"

#include <algorithm>
#include <iterator>

#include "c_api/tensors.h"

namespace tensormill::c_api {
namespace {

using Kind = Attr::Kind;

template <typename T, typename Out>
void get_value(const TF_Operation* op, const char* name, Out* out, TF_Status* status) {
  guarded(status, [&] { required(out, "value to set") = static_cast<Out>(value_of<T>(op, name)); });
}

template <typename Items, typename Out>
void copy_front(const Items& items, Out* out, int64_t capacity) {
  const std::span<Out> room = array_of(out, capacity, "array to fill");
  for (size_t i = 0; i < std::min(items.size(), room.size()); ++i) room[i] = static_cast<Out>(items[i]);
}

template <typename List, typename Out>
void get_list(const TF_Operation* op, const char* name, Out* out, int64_t capacity, TF_Status* status) {
  guarded(status, [&] { copy_front(value_of<List>(op, name), out, capacity); });
}

// Copies `items` to the front of `storage`, which it shortens, and gives where they are.
template <typename Items, typename T>
T* pack(const Items& items, std::span<T>& storage) {
  if (items.size() > storage.size()) throw invalid_argument("The storage is too small for the attribute's values");
  T* const place = storage.data();
  std::ranges::copy(items, place);
  storage = storage.subspan(items.size());
  return place;
}

TF_AttrMetadata metadata_of(const Attr& attr) {
  const auto single = [](TF_AttrType type, int64_t total = -1) { return TF_AttrMetadata{0, -1, type, total}; };
  const auto list = [](TF_AttrType type, const auto& items, int64_t total = -1) {
    return TF_AttrMetadata{1, std::ssize(items), type, total};
  };
  int64_t total = 0;
  switch (attr.kind()) {
    case Kind::kInt: return single(TF_ATTR_INT);
    case Kind::kFloat: return single(TF_ATTR_FLOAT);
    case Kind::kBool: return single(TF_ATTR_BOOL);
    case Kind::kString: return single(TF_ATTR_STRING, std::ssize(attr.as<std::string>()));
    case Kind::kType: return single(TF_ATTR_TYPE);
    case Kind::kShape: return single(TF_ATTR_SHAPE, attr.as<Shape>().rank());
    case Kind::kTensor: return single(TF_ATTR_TENSOR);
    case Kind::kFunction: return single(TF_ATTR_FUNC);
    case Kind::kInts: return list(TF_ATTR_INT, attr.as<Dims>());
    case Kind::kFloats: return list(TF_ATTR_FLOAT, attr.as<std::vector<float>>());
    case Kind::kTypes: return list(TF_ATTR_TYPE, attr.as<std::vector<DType>>());
    case Kind::kStrings:
      for (const std::string& string : attr.as<std::vector<std::string>>()) total += std::ssize(string);
      return list(TF_ATTR_STRING, attr.as<std::vector<std::string>>(), total);
    case Kind::kShapes:
      for (const Shape& shape : attr.as<std::vector<Shape>>()) total += std::ssize(shape.dims());
      return list(TF_ATTR_SHAPE, attr.as<std::vector<Shape>>(), total);
  }
  throw internal_error("An attribute is of no known type");
}

std::string attr_name_at(const TF_Operation* op, int index) {
  const Node& node = node_of(op);
  const auto lock = node.graph().lock();
  if (index < 0 || index >= std::ssize(node.attrs())) {
    throw out_of_range("Operation '{}' has {} attributes, so none at index {}", node.name(), node.attrs().size(),
                       index);
  }
  return std::next(node.attrs().begin(), index)->first;
}

}  // namespace

Attr attr_of(const TF_Operation* op, const char* name) {
  const Node& node = node_of(op);
  const auto lock = node.graph().lock();
  const auto found = node.attrs().find(text_of(name, "attribute's name"));
  if (found == node.attrs().end()) throw not_found("Operation '{}' has no attribute '{}'", node.name(), name);
  return found->second;
}

Error wrong_kind(const TF_Operation* op, const char* name, std::string_view wanted) {
  return invalid_argument("Attribute '{}' of '{}' is of type {}, not {}", text_of(name, "attribute's name"),
                          node_of(op).name(), name_of(attr_of(op, name).kind()), wanted);
}

}  // namespace tensormill::c_api

using namespace tensormill;
using namespace tensormill::c_api;

int TF_OperationGetNumAttrs(TF_Operation* op) {
  return or_zero([&] {
    const auto lock = node_of(op).graph().lock();
    return static_cast<int>(node_of(op).attrs().size());
  });
}

int TF_OperationGetAttrNameLength(TF_Operation* op, int index) {
  int length = -1;
  or_zero([&] { length = static_cast<int>(attr_name_at(op, index).size()); });
  return length;
}

void TF_OperationGetAttrName(TF_Operation* op, int index, char* name, TF_Status* status) {
  guarded(status, [&] { std::ranges::copy(attr_name_at(op, index), &required(name, "name to fill")); });
}

TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* op, const char* name, TF_Status* status) {
  return guarded(status, [&] { return metadata_of(attr_of(op, name)); });
}

void TF_OperationGetAttrInt(TF_Operation* op, const char* name, int64_t* value, TF_Status* status) {
  get_value<int64_t>(op, name, value, status);
}

void TF_OperationGetAttrFloat(TF_Operation* op, const char* name, float* value, TF_Status* status) {
  get_value<float>(op, name, value, status);
}

void TF_OperationGetAttrBool(TF_Operation* op, const char* name, unsigned char* value, TF_Status* status) {
  get_value<bool>(op, name, value, status);
}

void TF_OperationGetAttrType(TF_Operation* op, const char* name, TF_DataType* value, TF_Status* status) {
  get_value<DType>(op, name, value, status);
}

void TF_OperationGetAttrString(TF_Operation* op, const char* name, void* value, size_t capacity, TF_Status* status) {
  get_list<std::string>(op, name, static_cast<char*>(value), static_cast<int64_t>(capacity), status);
}

void TF_OperationGetAttrShape(TF_Operation* op, const char* name, int64_t* dims, int capacity, TF_Status* status) {
  // The metadata of an unknown shape gives a size of -1, which callers pass on.
  guarded(status, [&] { copy_front(value_of<Shape>(op, name).dims(), dims, std::max(capacity, 0)); });
}

void TF_OperationGetAttrTensor(TF_Operation* op, const char* name, TF_Tensor** new_tensor, TF_Status* status) {
  guarded(status, [&] {
    required(new_tensor, "tensor to set") = nullptr;
    *new_tensor = to_c(value_of<Tensor>(op, name)).release();
  });
}

void TF_OperationGetAttrIntList(TF_Operation* op, const char* name, int64_t* values, int capacity, TF_Status* status) {
  get_list<Dims>(op, name, values, capacity, status);
}

void TF_OperationGetAttrFloatList(TF_Operation* op, const char* name, float* values, int capacity, TF_Status* status) {
  get_list<std::vector<float>>(op, name, values, capacity, status);
}

void TF_OperationGetAttrTypeList(TF_Operation* op, const char* name, TF_DataType* values, int capacity,
                                 TF_Status* status) {
  get_list<std::vector<DType>>(op, name, values, capacity, status);
}

// No op has an attribute of either of these two types.

void TF_OperationGetAttrBoolList(TF_Operation* op, const char* name, unsigned char*, int, TF_Status* status) {
  guarded(status, [&] { throw wrong_kind(op, name, "list(bool)"); });
}

void TF_OperationGetAttrTensorList(TF_Operation* op, const char* name, TF_Tensor**, int, TF_Status* status) {
  guarded(status, [&] { throw wrong_kind(op, name, "list(tensor)"); });
}

void TF_OperationGetAttrStringList(TF_Operation* op, const char* name, void** values, size_t* lengths, int capacity,
                                   void* storage, size_t storage_size, TF_Status* status) {
  guarded(status, [&] {
    const auto strings = value_of<std::vector<std::string>>(op, name);
    check_array(values, capacity, "values to fill");
    check_array(lengths, capacity, "lengths to fill");
    std::span<char> room = array_of(static_cast<char*>(storage), static_cast<int64_t>(storage_size), "storage");
    for (int i = 0; i < std::min<int64_t>(capacity, std::ssize(strings)); ++i) {
      values[i] = pack(strings[i], room);
      lengths[i] = strings[i].size();
    }
  });
}

void TF_OperationGetAttrShapeList(TF_Operation* op, const char* name, int64_t** dims, int* ranks, int capacity,
                                  int64_t* storage, int storage_size, TF_Status* status) {
  guarded(status, [&] {
    const auto shapes = value_of<std::vector<Shape>>(op, name);
    check_array(dims, capacity, "extents to fill");
    check_array(ranks, capacity, "ranks to fill");
    std::span<int64_t> room = array_of(storage, storage_size, "storage");
    for (int i = 0; i < std::min<int64_t>(capacity, std::ssize(shapes)); ++i) {
      dims[i] = pack(shapes[i].dims(), room);
      ranks[i] = shapes[i].rank();
    }
  });
}
