#include "cuda/teams.h"

#include <array>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "cuda/api/nccl_api.h"

namespace tensormill::cuda {
namespace {

std::shared_mutex& launch_mutex() {
  static auto* const mutex = new std::shared_mutex;
  return *mutex;
}

// Gives an environment variable a value, or none, for as long as this lasts.
class Setting {
 public:
  Setting(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    set(value);
  }
  Setting(const Setting&) = delete;
  ~Setting() { set(old_ ? old_->c_str() : nullptr); }

 private:
  void set(const char* value) const { value != nullptr ? setenv(name_, value, 1) : unsetenv(name_); }

  const char* name_;
  std::optional<std::string> old_;
};

// Even within one process NCCL listens on sockets that ask for no key, and only the environment can say where.
std::vector<ncclComm_t> start_on_loopback(const std::vector<int>& ordinals) {
  const std::array<Setting, 5> settings{{{"NCCL_SOCKET_IFNAME", "=lo"},
                                         {"NCCL_COMM_ID", nullptr},
                                         {"NCCL_NET", "Socket"},
                                         {"NCCL_OOB_NET_ENABLE", "0"},
                                         {"NCCL_RAS_ENABLE", "0"}}};
  std::vector<ncclComm_t> communicators(ordinals.size());
  try {
    nccl_api().ncclCommInitAll(communicators.data(), static_cast<int>(ordinals.size()), ordinals.data());
  } catch (const Error& error) {
    throw Error(Code::kUnavailable, error.what());
  }
  stop_releasing_at_exit();
  return communicators;
}

ncclDataType_t data_type(DType dtype) {
  switch (dtype) {
    case DType::kInt8: return ncclInt8;
    case DType::kUInt8: return ncclUint8;
    case DType::kInt32: return ncclInt32;
    case DType::kUInt32: return ncclUint32;
    case DType::kInt64: return ncclInt64;
    case DType::kUInt64: return ncclUint64;
    case DType::kFloat16: return ncclFloat16;
    case DType::kBFloat16: return ncclBfloat16;
    case DType::kFloat32: return ncclFloat32;
    case DType::kFloat64: return ncclFloat64;
    default: throw internal_error("NCCL has no reduction of {}", to_string(dtype));
  }
}

ncclRedOp_t operation(ir::Fn fn) {
  switch (fn) {
    case ir::Fn::kAdd: return ncclSum;
    case ir::Fn::kMul: return ncclProd;
    case ir::Fn::kMin: return ncclMin;
    case ir::Fn::kMax: return ncclMax;
    default: throw internal_error("NCCL has no such reduction");
  }
}

// NCCL makes each member's primary context current in turn. A Scope brings back another library's afterwards.
class NcclTeam final : public gpu::Team {
 public:
  NcclTeam(std::vector<const Context*> members, const std::vector<int>& ordinals) : members_(std::move(members)) {
    const Context::Scope scope(*members_.front());
    communicators_ = start_on_loopback(ordinals);
  }

  void all_reduce(ir::Fn fn, DType dtype, size_t count, std::span<const Part> parts) const override {
    const NcclApi& api = nccl_api();
    const ncclDataType_t type = data_type(dtype);
    const ncclRedOp_t reduction = operation(fn);
    const std::lock_guard lock(launch_mutex());
    const Context::Scope scope(*members_.front());
    // A group must be ended even if a call fails, and then launches nothing.
    api.ncclGroupStart();
    ncclResult_t status = ncclSuccess;
    for (size_t i = 0; i < parts.size() && status == ncclSuccess; ++i) {
      status = api.ncclAllReduce.unchecked(parts[i].from, parts[i].to, count, type, reduction, communicators_[i],
                                           members_[i]->main_stream());
    }
    const ncclResult_t ended = api.ncclGroupEnd.unchecked();
    api.ncclAllReduce.check(status);
    api.ncclGroupEnd.check(ended);
  }

 private:
  std::vector<const Context*> members_;
  std::vector<ncclComm_t> communicators_;
};

}  // namespace

std::unique_ptr<const gpu::Team> make_team(std::vector<const Context*> members, const std::vector<int>& ordinals) {
  return std::make_unique<NcclTeam>(std::move(members), ordinals);
}

std::shared_lock<std::shared_mutex> lock_out_teams() { return std::shared_lock(launch_mutex()); }

}  // namespace tensormill::cuda
