// A parcel's bulk goes first, and its head only once the peer has all of that. A peer reads bulk from this process's
// memory when it gets round to it, so one that was frozen may read what has since been freed; it then never gets the
// head, and uses none of it.
#include "distributed/ucx_line.h"

#include <dlfcn.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <sys/uio.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "base/error.h"
#include "base/thread_pool.h"

namespace tensormill::distributed {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kLongestBusyWait = std::chrono::milliseconds(20);
constexpr auto kLongestClosing = std::chrono::seconds(5);
constexpr int kLongestSleepMs = 100;
constexpr size_t kSliceBytes = 256 << 10;
constexpr uint32_t kMostParts = 1 << 20;

bool has_rdma() {
  std::error_code absent;
  return !std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent;
}

// As it loads, UCX would take over SIGHUP and the signals of a crash. It would also rewrite the C library's mmap and
// munmap while other threads may be in them, which only RDMA's cache of registered memory needs.
void* load_ucx() {
  std::vector settings{std::pair("UCX_ERROR_SIGNALS", ""), std::pair("UCX_DEBUG_SIGNO", "0")};
  if (!has_rdma()) settings.insert(settings.end(), {{"UCX_MEM_EVENTS", "no"}, {"UCX_MEM_MMAP_HOOK_MODE", "none"}});
  std::vector<const char*> added;
  for (const auto& [name, value] : settings) {
    if (std::getenv(name) == nullptr && setenv(name, value, 0) == 0) added.push_back(name);
  }
  void* const library = dlopen("libucp.so.0", RTLD_NOW | RTLD_LOCAL);
  for (const char* name : added) unsetenv(name);
  return library;
}

void* library() {
  static void* const handle = load_ucx();
  return handle;
}

// `UCX(ucp_worker_arm)(worker)`
#define UCX(function)                                                                               \
  [] {                                                                                              \
    static const auto found = reinterpret_cast<decltype(&(function))>(dlsym(library(), #function)); \
    return found;                                                                                   \
  }()

Error failure_of(ucs_status_t status) {
  return {Code::kUnavailable, fmt::format("UCX reports: {}", UCX(ucs_status_string)(status))};
}

void check(ucs_status_t status) {
  if (status != UCS_OK) throw failure_of(status);
}

// Goes with each message. The head's index is the number of parts.
struct Label {
  std::array<char, UcxLine::kTokenBytes> token;
  uint64_t parcel;
  uint32_t index;
  uint32_t parts;
  int32_t dtype;
  pid_t process;  // If the peer shares the machine: where it may fetch the part from for itself.
  char* address;
};

// UCX would copy a neighbour's memory in the same way, but on one thread. False if the system forbids it.
bool fetch_in_parallel(const Label& label, const Tensor& room) {
  if (label.process == 0 || room.bytes() < 2 * kSliceBytes) return false;
  std::atomic<bool> is_whole = true;
  parallel_for(static_cast<int64_t>((room.bytes() + kSliceBytes - 1) / kSliceBytes), [&](int64_t slice) {
    const size_t offset = slice * kSliceBytes;
    const iovec to{room.data<char>() + offset, std::min(kSliceBytes, room.bytes() - offset)};
    const iovec from{label.address + offset, to.iov_len};
    if (is_whole && process_vm_readv(label.process, &to, 1, &from, 1, 0) != static_cast<ssize_t>(to.iov_len))
      is_whole = false;
  });
  return is_whole;
}

}  // namespace

std::unique_ptr<UcxContext> UcxContext::open(Transport transport, const std::string& interface) {
  if (transport == Transport::kGrpc || transport == Transport::kTls) return nullptr;
  const bool is_tcp = transport == Transport::kTcp;
  const bool is_installed = library() != nullptr && UCX(ucp_am_recv_data_nbx) != nullptr;
  if (is_tcp && (!is_installed || interface.empty())) {
    throw failed_precondition("TENSORMILL_TRANSPORT=tcp needs UCX, and a server that listens on one interface");
  }
  if (!is_installed) return nullptr;

  const bool is_rdma = !is_tcp && has_rdma();
  ucp_config_t* config = nullptr;
  check(UCX(ucp_config_read)(nullptr, nullptr, &config));
  const auto set = [&](const char* name, const char* value) { UCX(ucp_config_modify)(config, name, value); };
  set("TLS", is_tcp ? "tcp" : (is_rdma ? "posix,cma,ib" : "posix,cma"));
  if (is_tcp) {
    set("NET_DEVICES", interface.c_str());
  } else {
    // Without these, shared memory is only for processes that may abort when their peer dies.
    set("MM_ERROR_HANDLING", "y");
    set("MEMORY_INVALIDATE", "y");
  }
  const ucp_params_t parameters{.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                                .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
                                .mt_workers_shared = 1};
  ucp_context_h handle = nullptr;
  const ucs_status_t status = UCX(ucp_init_version)(UCP_API_MAJOR, UCP_API_MINOR, &parameters, config, &handle);
  UCX(ucp_config_release)(config);
  if (is_tcp) check(status);
  if (status != UCS_OK) return nullptr;
  return std::make_unique<UcxContext>(handle, is_tcp ? "tcp" : (is_rdma ? "rdma" : ""));
}

UcxContext::~UcxContext() { UCX(ucp_cleanup)(handle_); }

std::string UcxContext::locality() {
  std::string text;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> text;
  for (const char* space : {"net", "pid", "ipc", "mnt", "user"}) {
    std::error_code absent;
    text += std::filesystem::read_symlink(std::filesystem::path("/proc/self/ns") / space, absent);
  }
  return text + std::to_string(geteuid());
}

// UCX calls back only from within calls that hold the mutex.
class UcxLine::State {
 public:
  State(const UcxContext& context, const std::string& token, bool is_neighbour, Owner owner)
      : owner_(std::move(owner)), process_(is_neighbour ? getpid() : 0) {
    token.copy(token_.data(), token_.size());
    const ucp_worker_params_t parameters{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                         .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_worker_h worker = nullptr;
    check(UCX(ucp_worker_create)(context.handle(), &parameters, &worker));
    worker_ = {worker, UCX(ucp_worker_destroy)};
    check(UCX(ucp_worker_get_efd)(worker, &events_));
    const ucp_am_handler_param_t handler{
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .cb = on_message,
        .arg = this};
    check(UCX(ucp_worker_set_am_recv_handler)(worker, &handler));
    ucp_address_t* bytes = nullptr;
    size_t size = 0;
    check(UCX(ucp_worker_get_address)(worker, &bytes, &size));
    address_.assign(reinterpret_cast<const char*>(bytes), size);
    UCX(ucp_worker_release_address)(worker, bytes);
    thread_ = std::thread([this] { serve(); });
  }

  ~State() {
    is_stopping_ = true;
    UCX(ucp_worker_signal)(worker_.get());
    thread_.join();
    if (endpoint_ == nullptr) return;
    // UCX aborts if a worker is destroyed with work queued, such as reads or its own closing of a failed endpoint.
    const ucp_request_param_t force{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_EP_CLOSE_FLAG_FORCE};
    const ucp_request_param_t plain{};
    const bool is_drained = complete(UCX(ucp_ep_close_nbx)(endpoint_, &force)) &&
                            complete(UCX(ucp_worker_flush_nbx)(worker_.get(), &plain));
    if (!is_drained) std::ignore = worker_.release();  // Nothing drives it again.
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  const std::string& address() const { return address_; }

  bool connect(const std::string& peer_address) {
    const auto on_error = [](void* self, ucp_ep_h, ucs_status_t status) { static_cast<State*>(self)->note(status); };
    const ucp_ep_params_t parameters{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                   UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                   UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                     .address = reinterpret_cast<const ucp_address_t*>(peer_address.data()),
                                     .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                     .err_handler = {on_error, this}};
    const std::lock_guard lock(mutex_);
    UCX(ucp_worker_signal)(worker_.get());
    return UCX(ucp_ep_create)(worker_.get(), &parameters, &endpoint_) == UCS_OK;
  }

  void send(std::shared_ptr<const Parcel> parcel) {
    const std::lock_guard lock(mutex_);
    const auto parts = static_cast<uint32_t>(parcel->bulk.size());
    Outgoing& outgoing = outgoing_.emplace_back(Outgoing{this, std::move(parcel)});
    ++last_parcel_;
    for (uint32_t index = 0; index <= parts; ++index) {
      const Tensor part = index < parts ? outgoing.parcel->bulk[index] : Tensor();
      outgoing.labels.push_back({token_, last_parcel_, index, parts, static_cast<int32_t>(part.dtype()), process_,
                                 process_ != 0 ? part.data<char>() : nullptr});
    }
    for (uint32_t index = 0; index < parts; ++index) {
      const Tensor& part = outgoing.parcel->bulk[index];
      post(outgoing, index, part.data(), part.bytes(), UCP_AM_SEND_FLAG_RNDV);
    }
    advance_sends();
    if (!outgoing_.empty() || failure_) UCX(ucp_worker_signal)(worker_.get());
  }

 private:
  struct Outgoing {
    State* line;
    std::shared_ptr<const Parcel> parcel;
    std::vector<Label> labels;
    int pending = 0;
    bool has_sent_head = false;
  };

  struct Incoming {
    State* line = nullptr;
    Parcel parcel;
    int64_t missing = 0;  // Parts, and the head.
  };

  // Drives the worker until the request and all reads have ended, and says whether they did so in time.
  bool complete(void* request) {
    const auto is_busy = [&] {
      return reads_ > 0 || (UCS_PTR_IS_PTR(request) && UCX(ucp_request_check_status)(request) == UCS_INPROGRESS);
    };
    const Clock::time_point limit = Clock::now() + kLongestClosing;
    while (UCX(ucp_worker_progress)(worker_.get()) != 0 || is_busy()) {
      if (Clock::now() > limit) return false;
      std::this_thread::yield();
    }
    if (UCS_PTR_IS_PTR(request)) UCX(ucp_request_free)(request);
    return true;
  }

  void note(ucs_status_t status) {
    if (status != UCS_OK && !failure_) failure_ = failure_of(status);
  }

  void post(Outgoing& outgoing, size_t index, const void* data, size_t bytes, uint32_t flags) {
    ucp_request_param_t parameters{
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS,
        .flags = flags,
        .user_data = &outgoing};
    parameters.cb.send = [](void* request, ucs_status_t status, void* data) {
      auto& sent = *static_cast<Outgoing*>(data);
      sent.line->note(status);
      --sent.pending;
      UCX(ucp_request_free)(request);
    };
    if (failure_) return;
    void* const request =
        UCX(ucp_am_send_nbx)(endpoint_, 0, &outgoing.labels[index], sizeof(Label), data, bytes, &parameters);
    UCS_PTR_IS_PTR(request) ? void(++outgoing.pending) : note(UCS_PTR_STATUS(request));
  }

  void advance_sends() {
    for (Outgoing& outgoing : outgoing_) {
      if (outgoing.pending > 0 || std::exchange(outgoing.has_sent_head, true)) continue;
      const std::string& head = outgoing.parcel->head;
      post(outgoing, outgoing.labels.size() - 1, head.data(), head.size(), UCP_AM_SEND_FLAG_EAGER);
    }
    outgoing_.remove_if([](const Outgoing& outgoing) { return outgoing.pending == 0; });
  }

  static ucs_status_t on_message(void* self, const void* header, size_t header_bytes, void* data, size_t bytes,
                                 const ucp_am_recv_param_t* parameters) {
    State& line = *static_cast<State*>(self);
    Label label{};
    if (header_bytes == sizeof(Label)) std::memcpy(&label, header, sizeof(Label));
    if (header_bytes != sizeof(Label) || CRYPTO_memcmp(label.token.data(), line.token_.data(), kTokenBytes) != 0) {
      if (!std::exchange(line.has_refused_, true))
        std::fputs("Tensormill: refused a UCX peer without the key\n", stderr);
      return UCS_OK;
    }
    if (line.is_stopping_) return UCS_OK;
    try {
      line.receive(label, data, bytes, (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0);
    } catch (...) {
      line.failure_ = current_error();
    }
    return UCS_OK;
  }

  void receive(const Label& label, void* data, size_t bytes, bool is_announcement) {
    const auto [entry, is_new] = incoming_.try_emplace(label.parcel);
    Incoming& incoming = entry->second;
    std::vector<Tensor>& bulk = incoming.parcel.bulk;
    if (is_new) incoming = {this, {"", std::vector<Tensor>(std::min(label.parts, kMostParts))}, label.parts + 1L};
    if (label.index > bulk.size() || is_announcement != (label.index < bulk.size())) {
      throw data_loss("A peer has sent a part that its parcel lacks");
    }
    if (!is_announcement) {
      incoming.parcel.head.assign(static_cast<const char*>(data), bytes);
      --incoming.missing;
      return;
    }
    bulk[label.index] = room_for(label.dtype, bytes);
    if (process_ != 0 && fetch_in_parallel(label, bulk[label.index])) {
      --incoming.missing;
      return;  // Which tells the sender that the part is not needed any more.
    }
    ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                   .user_data = &incoming};
    parameters.cb.recv_am = [](void* request, ucs_status_t status, size_t, void* data) {
      auto& arrived = *static_cast<Incoming*>(data);
      --arrived.line->reads_;
      status == UCS_OK ? void(--arrived.missing) : arrived.line->note(status);
      UCX(ucp_request_free)(request);
    };
    void* const request = UCX(ucp_am_recv_data_nbx)(worker_.get(), data, bulk[label.index].data(), bytes, &parameters);
    if (request == nullptr) --incoming.missing;
    if (UCS_PTR_IS_PTR(request)) ++reads_;
    if (UCS_PTR_IS_ERR(request)) note(UCS_PTR_STATUS(request));
  }

  // Says whether anything happened.
  bool progress() {
    std::unique_lock lock(mutex_);
    const bool has_moved = UCX(ucp_worker_progress)(worker_.get()) != 0;
    advance_sends();
    std::vector<Parcel> complete;
    for (auto entry = incoming_.begin(); entry != incoming_.end();) {
      if (entry->second.missing == 0) complete.push_back(std::move(entry->second.parcel));
      entry = entry->second.missing == 0 ? incoming_.erase(entry) : std::next(entry);
    }
    const std::optional<Error> failure = failure_;
    lock.unlock();
    for (Parcel& parcel : complete) owner_.deliver(std::move(parcel));
    if (failure) {
      is_stopping_ = true;
      owner_.fail(*failure);
    }
    return has_moved;
  }

  bool arm() {
    const std::lock_guard lock(mutex_);
    return UCX(ucp_worker_arm)(worker_.get()) == UCS_OK;
  }

  void serve() {
    for (Clock::time_point last = Clock::now(); !is_stopping_;) {
      if (progress()) {
        last = Clock::now();
      } else if (const auto idle = Clock::now() - last; idle >= kSpin && arm()) {
        pollfd events{events_, POLLIN, 0};
        if (!is_stopping_ && poll(&events, 1, kLongestSleepMs) > 0) last = Clock::now();
      } else {
        // UCX cannot say when a full queue has room again.
        idle < kLongestBusyWait ? std::this_thread::yield() : std::this_thread::sleep_for(kSpin * 10);
      }
    }
  }

  Owner owner_;
  pid_t process_;  // Zero unless the peer is a neighbour.
  std::array<char, kTokenBytes> token_{};
  std::string address_;
  int events_ = -1;

  std::mutex mutex_;
  std::list<Outgoing> outgoing_;
  std::map<uint64_t, Incoming> incoming_;
  int reads_ = 0;  // In progress.
  uint64_t last_parcel_ = 0;
  std::optional<Error> failure_;
  bool has_refused_ = false;
  std::unique_ptr<ucp_worker, void (*)(ucp_worker_h)> worker_{nullptr, nullptr};  // It goes before the buffers.
  ucp_ep_h endpoint_ = nullptr;

  std::atomic<bool> is_stopping_;
  std::thread thread_;
};

UcxLine::UcxLine(const UcxContext& context, const std::string& token, bool is_neighbour, Owner owner)
    : state_(std::make_unique<State>(context, token, is_neighbour, std::move(owner))) {}
UcxLine::~UcxLine() = default;

const std::string& UcxLine::address() const { return state_->address(); }
bool UcxLine::connect(const std::string& peer_address) { return state_->connect(peer_address); }
void UcxLine::send(std::shared_ptr<const Parcel> parcel) { state_->send(std::move(parcel)); }

}  // namespace tensormill::distributed
