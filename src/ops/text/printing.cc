// Ops for watching a step: they print, or tell the time.
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <mutex>

#include "base/file_confinement.h"
#include "base/file_system.h"
#include "ops/family.h"
#include "ops/text/rewriting.h"

namespace tensormill::ops {
namespace {

// Lines of different threads stay whole. As with printf, a closed or full stream does not fail the step.
void write_line(int descriptor, std::string_view line) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  while (!line.empty()) {
    const ssize_t written = ::write(descriptor, line.data(), line.size());
    if (written < 0 && errno != EINTR) return;
    if (written > 0) line.remove_prefix(written);
  }
}

// The first few elements of a tensor, within a pair of brackets for each axis: "[[1 2][3...]...]".
class Summary {
 public:
  Summary(const Tensor& x, int64_t limit) : x_(x), end_(limit < 0 ? x.size() : std::min(limit, x.size())) {
    append_axis(0);
    text_ = fmt::format("[{}{}]", text_, end_ < x.size() ? "..." : "");
  }

  const std::string& text() const { return text_; }

 private:
  void append_axis(int axis) {
    const int64_t extent = x_.rank() == 0 ? 1 : x_.dims()[axis];
    int64_t shown = 0;
    for (; shown < extent && next_ < end_; ++shown) {
      if (axis + 1 < x_.rank()) {
        text_ += '[';
        append_axis(axis + 1);
        text_ += ']';
      } else {
        const std::string element = spell_element(x_, next_++);
        if (shown > 0) text_ += ' ';
        text_ += x_.dtype() == DType::kString ? element.substr(1, element.size() - 2) : element;  // Without its quotes.
      }
    }
    if (shown < extent && axis > 0 && axis + 1 == x_.rank()) text_ += "...";
  }

  const Tensor& x_;
  int64_t end_;
  int64_t next_ = 0;
  std::string text_;
};

struct RunCount final : Object {
  std::atomic<int64_t> runs = 0;
};

Tensor print_tensors(KernelContext& op) {
  const int64_t first_n = op.attr<int64_t>("first_n");
  const Handle count = op.resource("_print/" + op.node().name(), [] { return std::make_shared<RunCount>(); });
  if (first_n < 0 || static_cast<RunCount&>(*count).runs++ < first_n) {
    std::string line = op.attr<std::string>("message");
    for (const Tensor& x : op.inputs().subspan(1)) line += Summary(x, op.attr<int64_t>("summarize")).text();
    write_line(STDERR_FILENO, line + '\n');
  }
  return op.input(0);
}

Results<Tensor> print_string(KernelContext& op) {
  constexpr std::string_view kFile = "file://";
  const auto& stream = op.attr<std::string>("output_stream");
  const std::string line = *op.input(0).data<std::string>() + op.attr<std::string>("end");
  if (stream.starts_with(kFile)) {
    FileConfinement::check_may_write(stream);
    write_line(FileDescriptor(stream.substr(kFile.size()), O_WRONLY | O_CREAT | O_APPEND).get(), line);
  } else if (stream == "stdout" || stream == "stderr" || stream.starts_with("log(")) {
    write_line(stream == "stdout" ? STDOUT_FILENO : STDERR_FILENO, line);
  } else {
    throw invalid_argument("Unknown output stream: {}", stream);
  }
  return {};
}

void define_ops(OpRegistry& registry) {
  registry.op("Print")
      .input("input: T")
      .input("data: U")
      .output("output: T")
      .attr("T", kAllTypes)
      .attr("U: list(type)")
      .attr("message: string", "")
      .attr("first_n: int", int64_t{-1})
      .attr("summarize: int", int64_t{3})
      .shape(same_as_input)
      .kernel(print_tensors)
      .stateful()
      .gradient([](Backprop& op) { return op.raw_grad(); });

  registry.op("PrintV2")
      .input("input: string")
      .attr("output_stream: string", "stderr")
      .attr("end: string", "\n")
      .shape([](const Inference& op) {
        op.input(0).with_rank(0);
        return Results<Shape>();
      })
      .kernel(print_string)
      .stateful()
      .no_gradient();

  registry.op("Timestamp")
      .output("ts: float64")
      .shape(scalar_shape)
      .kernel([](KernelContext& /*op*/) {
        return Tensor::scalar(
            std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
      })
      .stateful()
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
