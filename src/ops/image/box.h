// A bounding box: [top, left, bottom, right], usually as fractions of an image.
#pragma once

#include <algorithm>

#include "base/tensor.h"

namespace tensormill::ops {

struct Box {
  float top, left, bottom, right;

  // Either pair of opposite corners will do.
  static Box at(const Tensor& boxes, int64_t index) {
    const auto edge = [&](int column) { return static_cast<float>(boxes.number(4 * index + column)); };
    return {std::min(edge(0), edge(2)), std::min(edge(1), edge(3)), std::max(edge(0), edge(2)),
            std::max(edge(1), edge(3))};
  }

  float area() const { return std::max(bottom - top, 0.0F) * std::max(right - left, 0.0F); }

  float shared_area(const Box& other) const {
    return Box{std::max(top, other.top), std::max(left, other.left), std::min(bottom, other.bottom),
               std::min(right, other.right)}
        .area();
  }
};

}  // namespace tensormill::ops
