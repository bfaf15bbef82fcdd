// A bounded queue of tuples of tensors, whose requests wait without holding a thread. A kind of queue is a Store: it
// decides only which element leaves next.
//
// Any thread may call any method. Each request ends in one call of its `done`, under no lock, and on whichever thread
// let it finish. Enqueues are served in the order of their arrival, and so are dequeues.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/cancellation.h"
#include "base/tensor.h"

namespace tensormill::ops {

class Queue final : public Object, public std::enable_shared_from_this<Queue> {
 public:
  using Element = std::vector<Tensor>;
  using Done = std::function<void(std::vector<Element> taken, std::optional<Error> error)>;

  // The queue calls it under its lock.
  class Store {
   public:
    virtual ~Store() = default;
    virtual int64_t size() const = 0;
    virtual bool can_take(bool is_closed) const = 0;
    virtual Element take() = 0;
    virtual void put(Element element) = 0;
    virtual void put_back(Element element) = 0;  // Undoes the latest take().
  };

  struct Spec {
    std::string kind;  // "FIFOQueue"
    std::string name;
    std::vector<DType> dtypes;
    std::vector<Shape> shapes;  // Empty if elements may differ.
    int64_t capacity;           // Negative for no limit.

    bool operator==(const Spec&) const = default;
  };

  Queue(Spec spec, std::unique_ptr<Store> store) : spec_(std::move(spec)), store_(std::move(store)) {}

  const Spec& spec() const { return spec_; }
  std::string label() const;  // "FIFOQueue 'name'"
  int64_t size() const;
  bool is_closed() const;

  // If it is cancelled part of the way, the elements that went in stay in.
  void enqueue(std::vector<Element> elements, Cancellation& cancellation, Done done);

  // Takes `count` elements; or, if the queue closes first, any number down to `least`. If it fails it takes none.
  void dequeue(int64_t count, int64_t least, Cancellation& cancellation, Done done);

  // Waits for the enqueues before it, or else cancels them.
  void close(bool cancel_enqueues, Cancellation& cancellation, Done done);

 private:
  struct Request {
    std::vector<Element> elements;  // Those still to put, the next one last; or those taken so far.
    int64_t count = 0;
    int64_t least = 0;
    bool closes = false;
    Cancellation* cancellation;
    Cancellation::Token token = 0;
    Done done;
    std::optional<Error> error;
  };
  using Line = std::list<Request>;

  void submit(Line& line, Request request);
  void serve();
  void withdraw_cancelled(Line& finished);
  bool advance_writer(Request& request);
  bool advance_reader(Request& request);
  void return_taken(Request& request);

  const Spec spec_;
  mutable std::mutex mutex_;
  std::unique_ptr<Store> store_;
  Line writers_;
  Line readers_;
  bool is_closed_ = false;
};

}  // namespace tensormill::ops
