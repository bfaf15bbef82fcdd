// Times the CPU's float32 products and convolutions beside oneDNN 2, and prints how far their results differ.
//
//   ninja -C build contractions_benchmark && build/contractions_benchmark [PART_OF_A_NAME ...]
//
// oneDNN runs on its own OpenMP threads, and gets the fastest of its ways to do each job: sgemm or the matmul
// primitive; images in NHWC or in its own layout. Its reorders count, because operands change with every step.
#include "devices/cpu/contractions.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <dnnl.hpp>
#include <functional>
#include <random>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "base/denormals.h"
#include "base/memory.h"

namespace tensormill::cpu {
namespace {

using Pass = ir::Convolution::Pass;
using Tag = dnnl::memory::format_tag;
using Job = std::function<void()>;
using Sizes = std::array<int64_t, 3>;  // Of the first operand, the second, and the result.
using Arrays = std::array<float*, 3>;

constexpr auto kFloat = dnnl::memory::data_type::f32;

struct Case {
  std::string name;
  std::variant<ir::Dot, ir::Convolution> geometry;
};

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  const auto dense = [&](const char* model, int64_t m, int64_t k, int64_t n, int64_t batch = 1) {
    const std::string name = fmt::format("{} {}x{}x{}", model, m, k, n);
    cases.push_back({name + " forward", ir::Dot{batch, m, n, k}});
    cases.push_back({name + " input", ir::Dot{batch, m, k, n, false, true}});
    cases.push_back({name + " weights", ir::Dot{batch, k, n, m, true, false}});
  };
  const auto same = [&](const char* model, int64_t batch, int64_t size, int64_t taps, int64_t in, int64_t out,
                        int64_t stride = 1) {
    const int64_t output = (size + stride - 1) / stride;
    const int64_t padding = std::max<int64_t>((output - 1) * stride + taps - size, 0) / 2;
    const ir::Window window = {size, output, taps, stride, 1, padding};
    const std::string name = fmt::format("{} {}x{}^2 {}^2/{} {}>{}", model, batch, size, taps, stride, in, out);
    cases.push_back({name + " forward", ir::Convolution{Pass::kForward, batch, in, out, {window, window}}});
    if (batch == 1) return;
    cases.push_back({name + " input", ir::Convolution{Pass::kInputGradient, batch, in, out, {window, window}}});
    cases.push_back({name + " weights", ir::Convolution{Pass::kFilterGradient, batch, in, out, {window, window}}});
  };
  same("lenet", 50, 28, 5, 1, 32);
  same("lenet", 50, 14, 5, 32, 64);
  dense("lenet", 50, 3136, 1024);
  dense("lenet", 50, 1024, 10);
  for (const int64_t batch : {128, 1, 7, 33, 200}) dense("mlp", batch, 784, 512);
  dense("mlp", 128, 512, 256);
  dense("mlp", 128, 256, 10);
  dense("softmax", 100, 784, 10);
  same("fashion", 128, 28, 3, 1, 32);
  same("fashion", 128, 14, 3, 32, 64);
  same("fashion", 64, 28, 3, 32, 64);
  same("resnet20", 64, 32, 3, 3, 16);
  same("resnet20", 64, 32, 3, 16, 16);
  same("resnet20", 64, 32, 3, 16, 32, 2);
  same("resnet20", 64, 32, 1, 16, 32, 2);
  same("resnet20", 64, 16, 3, 32, 32);
  same("resnet20", 64, 8, 3, 64, 64);
  same("resnet50", 1, 224, 7, 3, 64, 2);
  for (const int64_t scale : {1, 2, 4, 8}) {
    same("resnet50", 1, 56 / scale, 3, 64 * scale, 64 * scale);
    same("resnet50", 1, 56 / scale, 1, 64 * scale, 256 * scale);
    same("resnet50", 1, 56 / scale, 1, 256 * scale, 64 * scale);
  }
  same("resnet50", 1, 28, 1, 512, 1024, 2);
  same("vgg", 16, 28, 3, 256, 256);
  dense("lstm", 20, 256, 512);
  dense("attention", 128, 128, 32, 32);
  dense("transformer", 1024, 128, 512);
  dense("pinn", 2000, 20, 20);
  dense("vector", 1, 2048, 1000);
  dense("square", 1024, 1024, 1024);
  return cases;
}

Sizes sizes_of(const ir::Dot& dot) {
  return {dot.batch * dot.m * dot.k, dot.batch * dot.k * dot.n, dot.batch * dot.m * dot.n};
}

// Puts something about the input, filter and output in the order of a pass's operands and result.
template <typename T>
std::array<T, 3> in_order(Pass pass, const T& input, const T& filter, const T& output) {
  if (pass == Pass::kForward) return {input, filter, output};
  if (pass == Pass::kInputGradient) return {output, filter, input};
  return {input, output, filter};
}

Sizes sizes_of(const ir::Convolution& convolution) {
  const auto& [pass, batch, in, out, windows, is_depthwise] = convolution;
  const auto& [height, width] = windows;
  return in_order(pass, batch * height.input * width.input * in, height.taps * width.taps * in * out,
                  batch * height.output * width.output * out);
}

double flops_of(const ir::Dot& dot) { return 2.0 * dot.batch * dot.m * dot.n * dot.k; }

double flops_of(const ir::Convolution& convolution) {
  const auto& [pass, batch, in, out, windows, is_depthwise] = convolution;
  return 2.0 * batch * in * out * windows[0].output * windows[0].taps * windows[1].output * windows[1].taps;
}

const dnnl::engine& engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

// Runs a primitive on the arrays, through copies where it wants another layout.
Job primitive_job(const dnnl::primitive_desc& description, const std::array<int, 3>& roles,
                  const std::array<dnnl::memory::desc, 3>& layouts, const Arrays& arrays) {
  using Step = std::pair<dnnl::primitive, std::unordered_map<int, dnnl::memory>>;
  std::vector<Step> steps;
  Step main = {dnnl::primitive(description), {}};
  for (int i = 0; i < 3; ++i) {
    const dnnl::memory given(layouts[i], engine(), arrays[i]);
    const dnnl::memory::desc wanted = description.query_md(dnnl::query::exec_arg_md, roles[i]);
    const dnnl::memory used = wanted == layouts[i] ? given : dnnl::memory(wanted, engine());
    main.second[roles[i]] = used;
    if (i == 2) steps.push_back(main);
    if (used == given) continue;
    const auto& [from, to] = i == 2 ? std::pair(used, given) : std::pair(given, used);
    steps.push_back({dnnl::reorder(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}});
  }
  return [steps, stream = dnnl::stream(engine())] {
    for (const auto& [primitive, arguments] : steps) primitive.execute(stream, arguments);
  };
}

std::vector<Job> onednn_jobs(const ir::Dot& dot, const Arrays& arrays) {
  const std::array<dnnl::memory::desc, 3> layouts = {
      {{{dot.batch, dot.m, dot.k}, kFloat, dot.transpose_a ? Tag::acb : Tag::abc},
       {{dot.batch, dot.k, dot.n}, kFloat, dot.transpose_b ? Tag::acb : Tag::abc},
       {{dot.batch, dot.m, dot.n}, kFloat, Tag::abc}}};
  std::vector<Job> jobs = {primitive_job(dnnl::matmul::primitive_desc({layouts[0], layouts[1], layouts[2]}, engine()),
                                         {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}, layouts, arrays)};
  if (dot.batch > 1) return jobs;
  jobs.emplace_back([=] {
    dnnl::sgemm(dot.transpose_a ? 'T' : 'N', dot.transpose_b ? 'T' : 'N', dot.m, dot.n, dot.k, 1, arrays[0],
                dot.transpose_a ? dot.m : dot.k, arrays[1], dot.transpose_b ? dot.k : dot.n, 0, arrays[2], dot.n);
  });
  return jobs;
}

Job onednn_job(const ir::Convolution& convolution, const Arrays& arrays, Tag image_tag) {
  const auto& [pass, batch, in, out, windows, is_depthwise] = convolution;
  const ir::Window& window = windows[0];
  const auto layouts = [&](Tag images, Tag filter) {
    return std::array<dnnl::memory::desc, 3>{{{{batch, in, window.input, window.input}, kFloat, images},
                                              {{out, in, window.taps, window.taps}, kFloat, filter},
                                              {{batch, out, window.output, window.output}, kFloat, images}}};
  };
  const int64_t overhang = (window.output - 1) * window.stride + window.taps - window.input - window.padding;
  const dnnl::memory::dims strides(2, window.stride);
  const dnnl::memory::dims before(2, window.padding);
  const dnnl::memory::dims after(2, std::max<int64_t>(overhang, 0));
  const auto direct = dnnl::algorithm::convolution_direct;
  const auto [x, w, y] = layouts(image_tag, Tag::any);
  const auto [input, filter, output] = layouts(Tag::nhwc, Tag::hwio);
  const auto given = in_order(pass, input, filter, output);
  const dnnl::convolution_forward::primitive_desc forward(
      {dnnl::prop_kind::forward_training, direct, x, w, y, strides, before, after}, engine());
  if (pass == Pass::kInputGradient) {
    return primitive_job(
        dnnl::convolution_backward_data::primitive_desc({direct, x, w, y, strides, before, after}, engine(), forward),
        {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC}, given, arrays);
  }
  if (pass == Pass::kFilterGradient) {
    return primitive_job(dnnl::convolution_backward_weights::primitive_desc({direct, x, w, y, strides, before, after},
                                                                            engine(), forward),
                         {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS}, given, arrays);
  }
  return primitive_job(forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}, given, arrays);
}

std::vector<Job> onednn_jobs(const ir::Convolution& convolution, const Arrays& arrays) {
  return {onednn_job(convolution, arrays, Tag::nhwc), onednn_job(convolution, arrays, Tag::any)};
}

// The fastest of a burst of runs. The pause lets the other library's threads stop spinning.
double microseconds(const Job& job) {
  using Clock = std::chrono::steady_clock;
  std::this_thread::sleep_for(std::chrono::milliseconds(15));
  const auto deadline = Clock::now() + std::chrono::milliseconds(40);
  auto best = Clock::duration::max();
  for (int runs = 0; runs < 4 || Clock::now() < deadline; ++runs) {
    const auto start = Clock::now();
    job();
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double, std::micro>(best).count();
}

template <typename Geometry>
void compare(const std::string& name, const Geometry& geometry) {
  const Sizes sizes = sizes_of(geometry);
  std::minstd_rand random;
  std::array<std::shared_ptr<void>, 3> owners;
  Arrays arrays;
  for (int i = 0; i < 3; ++i) {
    owners[i] = allocate(sizes[i] * sizeof(float));
    arrays[i] = static_cast<float*>(owners[i].get());
    std::generate_n(arrays[i], sizes[i], [&] { return static_cast<float>(random()) * 0x1p-30F - 1; });
  }

  const auto start = std::chrono::steady_clock::now();
  const auto contraction = prepare(geometry, DType::kFloat32);
  const std::chrono::duration<double, std::micro> preparing = std::chrono::steady_clock::now() - start;
  const auto scratch = allocate(contraction->scratch_bytes());
  const double ours = microseconds([&] { contraction->run(arrays[0], arrays[1], arrays[2], scratch.get()); });
  const std::vector<float> result(arrays[2], arrays[2] + sizes[2]);

  double theirs = INFINITY;
  for (const Job& job : onednn_jobs(geometry, arrays)) theirs = std::min(theirs, microseconds(job));

  float difference = 0;
  float largest = 0;
  for (int64_t i = 0; i < sizes[2]; ++i) {
    difference = std::max(difference, std::abs(result[i] - arrays[2][i]));
    largest = std::max(largest, std::abs(arrays[2][i]));
  }
  fmt::print("{:42} {:10.1f} {:9.1f} {:7.0f} {:9.1f} {:7.2f} {:10.1e}\n", name, preparing.count(), ours,
             flops_of(geometry) / ours / 1e3, theirs, theirs / ours, difference / largest);
}

}  // namespace
}  // namespace tensormill::cpu

int main(int argc, char** argv) {
  const tensormill::FlushDenormals flush;
  fmt::print("{:42} {:>10} {:>9} {:>7} {:>9} {:>7} {:>10}\n", "", "prepare us", "run us", "GFLOP/s", "oneDNN us",
             "speedup", "difference");
  for (const auto& [name, geometry] : tensormill::cpu::all_cases()) {
    const auto is_in_name = [&](const char* part) { return name.find(part) != std::string::npos; };
    if (argc > 1 && std::none_of(argv + 1, argv + argc, is_in_name)) continue;
    std::visit([&](const auto& chosen) { tensormill::cpu::compare(name, chosen); }, geometry);
  }
}
