"""The docs' C and C++ examples compile and run, each in a program that defines what it takes for granted.

test_docs.py has the op library of custom_ops.md, since a Python example loads it.
"""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf
from doc_pages import PAGES, ROOT

BUILD = Path(tf.sysconfig.get_lib())

pytestmark = pytest.mark.skipif(not (BUILD / "CMakeCache.txt").exists(), reason="A wheel has no build folder")

# "@page 2" stands for the page's block of that number. One program has them all, since the headers take the time.
CPP = """
#include <tensormill/tensormill.h>
#include <tensormill/op_library.h>
#include <iostream>
#include "memory_store.h"

void train_and_export() {
  @cpp.md 0
  std::cout << slope << ' ';
  {
    const tf::Output x = graph.constant(-2.0);
    @cpp.md 1
    for (const tf::Output each : {y, power}) std::cout << tf::to_scalar<float>(session.run(each)) << ' ';
  }
  {
    @cpp.md 2
    session.initialize();
    session.run(train, {{x, {{1}}}, {y, {{3}}}});
  }
  const tf::Output logits = ops::MatMul(x, w);
  const tf::Tensor images = tf::tensor({{100.0f}});
  @cpp.md 3
  std::cout << tf::to_vector<float>(result)[0] << ' ';
}

void predict(const tensormill::Tensor& x) {
  @models.md 0
  std::cout << tensormill::client::to_vector<float>(y)[0] << ' ';
}

void add_a_scheme() {
  using MyStore = tensormill::MemoryStore;
  @files.md 0
}

namespace tensormill::ops {
void define_softplus(OpRegistry& registry) {
  @architecture.md 0
}
}

int main() {
  train_and_export();
  predict(tensormill::client::tensor({{4.0f}}));
  add_a_scheme();
}
"""

C = """
#include <stdio.h>
#include <tensormill/c_api.h>

int main(void) {
  const char* tag = "serve";
  const int64_t dims[] = {1, 1};
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Graph* graph = TF_NewGraph();
  TF_Status* status = TF_NewStatus();
  TF_Tensor *batch = TF_AllocateTensor(TF_FLOAT, dims, 2, sizeof(float)), *result;
  *(float*)TF_TensorData(batch) = 4;
  @c_api.md 0
  printf("%g", *(float*)TF_TensorData(result));
}
"""

SLOT = re.compile(r"@(\S+) (\d+)")


def output_of(template, language, *command):
    def block(slot):
        page = PAGES[slot[1]]
        return f'#line 1 "{page.path}"\n{page.blocks(language)[int(slot[2])]}'

    Path(f"main.{language}").write_text(SLOT.sub(block, template))
    compiler, *flags = command
    subprocess.run([compiler, f"main.{language}", "-Werror", f"-Wl,-rpath,{BUILD}", *flags], check=True)
    return subprocess.check_output("./a.out", text=True)


@pytest.fixture
def tripling_model(tmp_path, monkeypatch, session):
    """Writes it to a folder, with the names that TensorFlow 2 gives."""
    monkeypatch.chdir(tmp_path)
    x = tf.placeholder(tf.float32, [None, 1], "serving_default_x")
    y = tf.multiply(x, 3, "StatefulPartitionedCall")
    return lambda folder: tf.saved_model.simple_save(session, folder, {"x": x}, {"y": y})


def test_cpp_examples(tripling_model):
    tripling_model("model/1")
    inner = f"-I{ROOT}/tests/cpp", f"-I{tf.sysconfig.get_include()}/tensormill"  # For the store.
    flags = *inner, *tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()
    printed = output_of(CPP, "cpp", "clang++-19", *flags)
    np.testing.assert_allclose(np.array(printed.split(), float), [3, 2, 1024, 1, 12], rtol=1e-3)


def test_c_example(tripling_model):
    tripling_model("model")
    assert output_of(C, "c", "clang-19", "-std=c99", f"-I{ROOT}/include", f"-L{BUILD}", "-ltensormill_c") == "12"


def test_every_example_is_in_a_program():
    blocks = {(name, str(index)) for name, page in PAGES.items() for index in range(len(page.blocks("c", "cpp")))}
    assert blocks == {*SLOT.findall(CPP + C), ("custom_ops.md", "0")}
