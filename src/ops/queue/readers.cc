// Readers, which take the names of files from a queue and give their records.
#include <atomic>
#include <deque>

#include "formats/record_source.h"
#include "ops/family.h"
#include "ops/queue/queue.h"
#include "ops/queue/shared_objects.h"

namespace tensormill::ops {
namespace {

// Any thread may call it.
class Reader final : public Object {
 public:
  struct Records {
    std::vector<std::string> keys;
    std::vector<std::string> values;
  };
  struct Counts {
    int64_t records = 0;
    int64_t files = 0;
  };

  explicit Reader(RecordFormat format) : format_(std::move(format)) {}

  void add_file(std::string path) {
    const std::lock_guard lock(mutex_);
    paths_.push_back(std::move(path));
  }

  // Up to `most` records of one file, or none if it needs another.
  Records read(int64_t most) {
    const std::lock_guard lock(mutex_);
    Records records;
    try {
      if (postponed_) std::rethrow_exception(std::exchange(postponed_, nullptr));
      while (std::ssize(records.keys) < most && (source_ || (records.keys.empty() && open_next()))) read_one(records);
    } catch (...) {
      if (records.keys.empty()) throw;
      postponed_ = std::current_exception();
    }
    return records;
  }

  Counts counts() {
    const std::lock_guard lock(mutex_);
    return counts_;
  }

  void reset() {
    const std::lock_guard lock(mutex_);
    source_.reset();
    paths_.clear();
    postponed_ = nullptr;
    counts_ = {};
  }

 private:
  bool open_next() {
    if (paths_.empty()) return false;
    const std::string path = std::move(paths_.front());
    paths_.pop_front();
    source_ = format_(path);
    return true;
  }

  void read_one(Records& records) {
    if (std::optional<std::string> value = source_->next()) {
      const std::optional<int64_t> position = source_->position();
      records.keys.push_back(position ? fmt::format("{}:{}", source_->path(), *position) : source_->path());
      records.values.push_back(*std::move(value));
      ++counts_.records;
    } else {
      source_.reset();
      ++counts_.files;
    }
  }

  RecordFormat format_;
  std::mutex mutex_;
  std::deque<std::string> paths_;  // Several steps may each have fetched one.
  std::unique_ptr<RecordSource> source_;
  std::exception_ptr postponed_;  // Until the records before it have been delivered.
  Counts counts_;
};

Tensor strings(std::vector<std::string> values, bool is_scalar) {
  Tensor tensor(DType::kString, is_scalar ? Dims{} : Dims{std::ssize(values)});
  std::ranges::move(values, tensor.data<std::string>());
  return tensor;
}

// One call of a reading op. It holds no thread while it waits for the name of a file.
struct Reading : std::enable_shared_from_this<Reading> {
  void proceed() {
    Results<Tensor> outputs;
    try {
      Reader::Records records;
      while ((records = reader->read(most)).keys.empty()) {
        if (queue_error) throw *queue_error;
        if (!request_file()) return;
      }
      outputs = std::vector{strings(std::move(records.keys), is_scalar), strings(std::move(records.values), is_scalar)};
    } catch (...) {
      return complete({}, current_error());
    }
    complete(std::move(outputs), std::nullopt);
  }

  // Says whether the queue has answered already. Otherwise the answer resumes the reading, so that a run of empty files
  // never deepens the stack.
  bool request_file() {
    is_halfway = false;
    queue->dequeue(1, 1, *cancellation,
                   [self = shared_from_this()](const std::vector<Queue::Element>& taken, std::optional<Error> error) {
                     if (!error && taken[0][0].size() != 1)
                       error = invalid_argument("A reader needs one name at a time");
                     if (!error) self->reader->add_file(*taken[0][0].data<std::string>());
                     self->queue_error = std::move(error);
                     if (self->is_halfway.exchange(true)) self->proceed();
                   });
    return is_halfway.exchange(true);
  }

  // The step's inputs keep these until it is complete.
  Reader* reader = nullptr;
  Queue* queue = nullptr;
  Cancellation* cancellation = nullptr;

  int64_t most = 1;
  bool is_scalar = true;
  Completion complete;
  std::optional<Error> queue_error;
  std::atomic<bool> is_halfway;
};

Reader& reader_input(const KernelContext& op) { return *object_in<Reader>(op.input(0), "a reader"); }

void read(KernelContext& op, Completion complete) {
  const auto reading = std::make_shared<Reading>();
  reading->reader = &reader_input(op);
  reading->queue = object_in<Queue>(op.input(1), "a queue").get();
  reading->cancellation = &op.cancellation();
  reading->is_scalar = op.input_count() == 2;
  reading->most = reading->is_scalar ? 1 : op.input(2).integers().front();
  reading->complete = std::move(complete);
  if (reading->most < 1) throw invalid_argument("num_records must be positive, not {}", reading->most);
  if (reading->queue->spec().dtypes != std::vector{DType::kString})
    throw invalid_argument("A reader needs a queue of single strings, which {} is not", reading->queue->label());
  reading->proceed();
}

void define_ops(OpRegistry& registry) {
  const auto reader = [&](const std::string& name, RecordFormat (*format_of)(const OpContext&)) -> OpDef& {
    return shared_object_op(registry, name)
        .output("reader_handle: resource")
        .shape(scalar_shape)
        .kernel([format_of](KernelContext& op) {
          return handle_tensor(
              op.resource(object_key(op, op.node().type()), [&] { return std::make_shared<Reader>(format_of(op)); }));
        });
  };
  reader("IdentityReaderV2", [](const OpContext& /*op*/) { return paths_as_records(); });
  reader("WholeFileReaderV2", [](const OpContext& /*op*/) { return whole_files(); });
  reader("TextLineReaderV2", [](const OpContext& op) {
    return text_lines(Compression::kNone, op.attr<int64_t>("skip_header_lines"));
  }).attr("skip_header_lines: int", int64_t{0});
  reader("TFRecordReaderV2", [](const OpContext& op) {
    return tf_records(parse_compression(op.attr<std::string>("compression_type")));
  }).attr("compression_type: string", "");
  const auto fixed_length = [](const OpContext& op) {
    return fixed_length_records(parse_compression(op.attr<std::string>("encoding")),
                                {op.attr<int64_t>("header_bytes"), op.attr<int64_t>("record_bytes"),
                                 op.attr<int64_t>("footer_bytes"), op.attr<int64_t>("hop_bytes")});
  };
  reader("FixedLengthRecordReaderV2", fixed_length)
      .attr("header_bytes: int", int64_t{0})
      .attr("record_bytes: int")
      .attr("footer_bytes: int", int64_t{0})
      .attr("hop_bytes: int", int64_t{0})
      .attr("encoding: string", "");

  const auto reader_op = [&](const std::string& name) -> OpDef& {
    return registry.op(name).input("reader_handle: resource").stateful().no_gradient();
  };
  reader_op("ReaderReadV2")
      .input("queue_handle: resource")
      .output("key: string")
      .output("value: string")
      .shape([](const Inference& /*op*/) { return std::vector(2, Shape::scalar()); })
      .blocking_kernel(read);
  reader_op("ReaderReadUpToV2")
      .input("queue_handle: resource")
      .input("num_records: int64")
      .output("keys: string")
      .output("values: string")
      .shape([](const Inference& op) {
        op.input(2).with_rank(0);
        return std::vector(2, Shape::of_rank(1));
      })
      .blocking_kernel(read);
  reader_op("ReaderNumRecordsProducedV2")
      .output("records_produced: int64")
      .shape(scalar_shape)
      .kernel([](KernelContext& op) { return Tensor::scalar(reader_input(op).counts().records); });
  reader_op("ReaderNumWorkUnitsCompletedV2")
      .output("units_completed: int64")
      .shape(scalar_shape)
      .kernel([](KernelContext& op) { return Tensor::scalar(reader_input(op).counts().files); });
  reader_op("ReaderResetV2").kernel([](KernelContext& op) {
    reader_input(op).reset();
    return Results<Tensor>();
  });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
