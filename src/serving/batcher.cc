#include "serving/batcher.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/tensor_rows.h"

namespace tensormill::serving {
namespace {

using Tensors = std::vector<Tensor>;

constexpr size_t kMostQueuedBytes = size_t{1} << 30;
constexpr size_t kBytesPerRequest = 4096;  // About what its transport holds for it.

size_t bytes_of(const Tensors& tensors) {
  size_t bytes = kBytesPerRequest;
  for (const Tensor& tensor : tensors) {
    bytes += tensor.bytes();
    if (tensor.dtype() != DType::kString) continue;
    for (const std::string& element : tensor.elements<std::string>()) bytes += element.size();
  }
  return bytes;
}

bool may_join(const Batcher::Request& a, const Batcher::Request& b) {
  return std::ranges::equal(a.inputs, b.inputs, [&](const Tensor& x, const Tensor& y) {
    return x.rank() == y.rank() &&
           (a.options->pads_rows || std::equal(x.dims().begin() + 1, x.dims().end(), y.dims().begin() + 1));
  });
}

// With zeros or empty strings after its elements, along each axis.
Tensor padded(const Tensor& part, const Dims& dims) {
  if (part.dims() == dims) return part;
  const bool is_text = part.dtype() == DType::kString;
  Tensor whole = is_text ? Tensor(part.dtype(), dims) : Tensor::filled(part.dtype(), dims, 0);
  const int64_t line = part.dims().back();
  const size_t width = size_of(part.dtype());
  for (int64_t from = 0; from < part.size(); from += line) {
    int64_t to = 0;
    for (int64_t axis = part.rank() - 1, rest = from, stride = 1; axis >= 0; --axis) {
      to += rest % part.dims()[axis] * stride;
      rest /= part.dims()[axis];
      stride *= dims[axis];
    }
    if (is_text) {
      std::copy_n(part.data<std::string>() + from, line, whole.data<std::string>() + to);
    } else {
      std::copy_n(part.data<char>() + from * width, line * width, whole.data<char>() + to * width);
    }
  }
  return whole;
}

// The rows of the parts, and then the first of them `copies` times, which makes `rows`.
Tensor join_rows(Tensors parts, int64_t copies, int64_t rows) {
  const DType dtype = parts[0].dtype();
  Dims dims = parts[0].dims();
  for (const Tensor& part : parts) {
    std::ranges::transform(dims, part.dims(), dims.begin(), [](int64_t a, int64_t b) { return std::max(a, b); });
  }
  dims[0] = rows;
  if (Shape(dims).size() > kMostQueuedBytes / size_of(dtype)) throw resource_exhausted("The batch is too large");
  for (Tensor& part : parts) {
    dims[0] = part.dims()[0];
    part = padded(part, dims);
  }
  if (copies > 0) parts.insert(parts.end(), copies, copy_rows(parts[0], 0, 1));
  dims[0] = rows;
  return join(dtype, std::move(dims), parts);
}

// The outputs of each request, or nothing if the batch fails or its outputs do not go by rows.
std::optional<std::vector<Tensors>> run_joined(std::span<const Batcher::Request* const> batch, int64_t rows,
                                               int64_t padded_rows) try {
  Tensors inputs;
  for (size_t i = 0; i < batch[0]->inputs.size(); ++i) {
    Tensors parts;
    for (const Batcher::Request* request : batch) parts.push_back(request->inputs[i]);
    inputs.push_back(join_rows(std::move(parts), padded_rows - rows, padded_rows));
  }
  std::vector<Tensors> results(batch.size());
  const Clock::time_point deadline = std::ranges::max(batch, {}, &Batcher::Request::deadline)->deadline;
  const auto is_abandoned = [&] {
    return std::ranges::all_of(batch, [](auto* request) { return request->is_abandoned && request->is_abandoned(); });
  };
  for (const Tensor& output : batch[0]->step->run(inputs, deadline, is_abandoned)) {
    if (output.rank() == 0 || output.dims()[0] != padded_rows) return std::nullopt;
    int64_t first = 0;
    for (size_t i = 0; i < batch.size(); ++i) {
      const int64_t count = batch[i]->inputs[0].dims()[0];
      results[i].push_back(copy_rows(output, std::exchange(first, first + count), count));
    }
  }
  return results;
} catch (...) {
  return std::nullopt;
}

Outcome<Tensors> run_alone(const Batcher::Request& request) try {
  return request.step->run(request.inputs, request.deadline, request.is_abandoned);
} catch (...) {
  return current_error();
}

}  // namespace

bool Batcher::can_join(const Tensors& inputs) {
  return std::ranges::all_of(inputs, [&](const Tensor& input) {
    return input.rank() > 0 && input.dims()[0] > 0 && input.dims()[0] == inputs[0].dims()[0];
  });
}

Batcher::Batcher(int threads, Observer& observer) : observer_(observer) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { work(); });
}

Batcher::~Batcher() {
  const std::scoped_lock lock(mutex_);
  is_stopping_ = true;
  changed_.notify_all();
}

void Batcher::add(Request request) {
  const BatchingOptions& options = *request.options;
  const int64_t rows = request.inputs[0].dims()[0];
  if (rows > options.most_request_rows) {
    return request.done(
        invalid_argument("The request has {} rows, but max_batch_size is {}", rows, options.most_request_rows));
  }
  const size_t bytes = bytes_of(request.inputs);
  try {
    for (Tensor& input : request.inputs) input = input.owned();
  } catch (...) {
    return request.done(current_error());
  }

  std::unique_lock lock(mutex_);
  const auto found = queues_.find(request.step.get());
  if (queued_bytes_ >= kMostQueuedBytes ||
      (found != queues_.end() && found->second.rows + rows > options.most_queued_batches * options.most_batch_rows)) {
    lock.unlock();
    return request.done(Error(Code::kUnavailable, "The batching queue is full"));
  }
  Queue& queue = queues_[request.step.get()];
  const Clock::time_point was_due = queue.requests.empty() ? Clock::time_point::max() : queue.due();
  queue.requests.push_back({std::move(request), rows, bytes, Clock::now()});
  queue.rows += rows;
  queued_bytes_ += bytes;
  if (queue.due() < was_due) changed_.notify_one();
}

Clock::time_point Batcher::Queue::due() const {
  const Queued& first = requests.front();
  if (rows >= first.options->most_batch_rows) return first.arrival;
  return std::min(first.arrival + first.options->timeout, first.deadline);
}

std::vector<Batcher::Queued> Batcher::take_batch() {
  std::unique_lock lock(mutex_);
  auto next = queues_.end();
  while (true) {
    next = std::ranges::min_element(queues_, {}, [](const auto& entry) { return entry.second.due(); });
    if (next == queues_.end()) {
      if (is_stopping_) return {};
      changed_.wait(lock);
    } else if (const Clock::time_point due = next->second.due(); is_stopping_ || due <= Clock::now()) {
      break;
    } else {
      changed_.wait_until(lock, due);
    }
  }

  // The oldest request goes, with those that are like it among the next batch's worth.
  Queue& queue = next->second;
  std::vector<Queued> batch;
  std::vector<Queued> passed_over;
  int64_t room = queue.requests.front().options->most_batch_rows;
  while (!queue.requests.empty() && (batch.empty() || queue.requests.front().rows <= room)) {
    Queued request = std::move(queue.requests.front());
    queue.requests.pop_front();
    room -= request.rows;
    if (batch.empty() || may_join(batch[0], request)) {
      queue.rows -= request.rows;
      queued_bytes_ -= request.bytes;
      batch.push_back(std::move(request));
    } else {
      passed_over.push_back(std::move(request));
    }
  }
  for (; !passed_over.empty(); passed_over.pop_back()) queue.requests.push_front(std::move(passed_over.back()));
  if (queue.requests.empty()) queues_.erase(next);
  if (!queues_.empty()) changed_.notify_one();
  return batch;
}

void Batcher::run(std::vector<Queued>& batch) {
  const Clock::time_point now = Clock::now();
  std::vector<const Request*> live;
  int64_t rows = 0;
  for (const Queued& request : batch) {
    observer_.on_dequeue(now - request.arrival);
    if (request.deadline <= now) {
      request.done(resource_exhausted("The deadline passed in the batching queue"));
    } else {
      live.push_back(&request);
      rows += request.rows;
    }
  }
  if (live.empty()) return;
  observer_.on_batch(rows);

  const std::vector<int64_t>& sizes = live[0]->options->allowed_sizes;
  const auto allowed = std::ranges::lower_bound(sizes, rows);
  const int64_t padded_rows = allowed == sizes.end() ? rows : *allowed;
  std::optional<std::vector<Tensors>> results;
  if (live.size() > 1 || padded_rows > rows) results = run_joined(live, rows, padded_rows);
  for (size_t i = 0; i < live.size(); ++i) live[i]->done(results ? std::move((*results)[i]) : run_alone(*live[i]));
}

void Batcher::work() {
  while (true) {
    std::vector<Queued> batch = take_batch();
    if (batch.empty()) return;
    run(batch);
  }
}

}  // namespace tensormill::serving
