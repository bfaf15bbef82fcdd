// Counts what a model server does, under TensorFlow Serving's names. Any thread may call it.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "serving/observer.h"

namespace tensormill::serving {

// A config can be reloaded with ever new names. Past this many series in a metric, new models go without a name.
inline constexpr size_t kMaxSeries = 10'000;

class Metrics : public Observer {
 public:
  virtual std::string prometheus_text() const = 0;
};

std::unique_ptr<Metrics> make_metrics();

}  // namespace tensormill::serving
