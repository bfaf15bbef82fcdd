// Datasets that keep the elements of another. The first pass to reach the end fills the cache, and those that begin
// before then read the input.
#include "formats/records.h"
#include "formats/tensor_proto.h"
#include "ops/data/dataset.h"

namespace tensormill::ops::data {
namespace {

Tensor cache_in_memory(const Dataset& input) {
  struct Cache {
    std::mutex mutex;
    std::shared_ptr<const std::vector<Element>> elements;
  };
  return make_dataset([input, cache = std::make_shared<Cache>()] {
    if (const std::lock_guard lock(cache->mutex); cache->elements) return replay(cache->elements);
    return Cursor([cache, cursor = input->open(), seen = std::vector<Element>()](StepWatch& watch) mutable {
      Next element = cursor.next(watch);
      if (element) {
        seen.push_back(*element);
      } else if (const std::lock_guard lock(cache->mutex); !cache->elements) {
        cache->elements = std::make_shared<const std::vector<Element>>(std::move(seen));
      }
      return element;
    });
  });
}

// A TFRecord file, which appears only once it is whole: a description of the elements, then a TensorProto for each
// component of each. It has a directory to itself, so that the drafts of dead processes can be swept.
struct CacheFile {
  Cursor read() const {
    RecordReader reader(path);
    if (const std::optional<std::string> found = reader.next(); found != description)
      throw invalid_argument("The cache {} holds elements of {}, not {}", path, found.value_or("no kind"), description);
    return Cursor([*this, reader = std::move(reader), is_damaged = false](StepWatch& /*watch*/) mutable -> Next {
      if (std::exchange(is_damaged, true)) return std::nullopt;  // The components would be out of step.
      Element element;
      while (element.size() < component_count) {
        const std::optional<std::string> record = reader.next();
        if (!record && element.empty()) return std::nullopt;
        if (!record) throw data_loss("The cache {} is cut short", path);
        element.push_back(parse_tensor(*record));
      }
      is_damaged = false;
      return element;
    });
  }

  Cursor fill_from(Cursor input) const {
    make_directories(directory_of(path));
    sweep_drafts(directory_of(path), [](const std::string& /*path*/) {});
    auto draft = std::make_unique<Draft>(path);
    append_record(draft->file(), description);
    return Cursor([path = path, input = std::move(input), draft = std::move(draft)](StepWatch& watch) mutable {
      Next element = input.next(watch);
      if (!element) {
        draft->commit(path);
        return element;
      }
      std::vector<std::string> records;  // All or none.
      for (const Tensor& component : *element) records.push_back(serialize_tensor(component));
      for (const std::string& record : records) append_record(draft->file(), record);
      return element;
    });
  }

  std::string path;
  std::string description;
  size_t component_count;
};

Tensor cache(KernelContext& op) {
  if (op.input(1).rank() != 0) throw invalid_argument("filename must be a scalar");
  const Dataset input = dataset_in(op.input(0));
  const std::string& name = *op.input(1).data<std::string>();
  if (name.empty()) return cache_in_memory(input);

  const auto& dtypes = op.attr<std::vector<DType>>("output_types");
  if (std::ranges::count(dtypes, DType::kVariant) > 0)
    throw unimplemented("Sparse tensors and datasets can be cached only in memory: call cache() without a filename");
  const CacheFile file{name + ".cache/elements",
                       to_string(Attr(dtypes)) + ' ' + to_string(op.node().attr("output_shapes")), dtypes.size()};
  return make_dataset([=] { return is_file(file.path) ? file.read() : file.fill_from(input->open()); });
}

void define_ops(OpRegistry& registry) {
  transformation_op(registry, "CacheDataset").input("filename: string").kernel(cache);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops::data
