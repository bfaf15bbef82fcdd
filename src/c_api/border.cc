#include "c_api/border.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/version.h"

namespace tensormill::c_api {

void report_current_error(TF_Status* status) noexcept {
  if (status == nullptr) return;
  try {
    const Error error = current_error();
    TF_SetStatus(status, static_cast<TF_Code>(error.code()), error.what());
  } catch (...) {
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "Out of memory");
  }
}

void throw_null(const char* what) { throw invalid_argument("A null pointer was passed for the {}", what); }

void throw_negative(int64_t count, const char* what) {
  throw invalid_argument("A count of {} was passed for the {}", count, what);
}

std::string text_of(const char* text, const char* what) { return &required(text, what); }

std::string_view bytes_of(const void* bytes, size_t length, const char* what) {
  check_array(bytes, static_cast<int64_t>(length), what);
  return length == 0 ? "" : std::string_view(static_cast<const char*>(bytes), length);
}

std::string_view bytes_of(const TF_Buffer* buffer, const char* what) {
  const TF_Buffer& checked = required(buffer, what);
  return bytes_of(checked.data, checked.length, what);
}

Shape shape_from(const int64_t* dims, int rank) {
  if (rank == kUnknown) return {};
  if (rank > kMaxRank) throw invalid_argument("A rank of {} is over the limit of {}", rank, kMaxRank);
  const auto extents = array_of(dims, rank, "extents");
  for (const int64_t extent : extents) {
    if (extent < kUnknown) throw invalid_argument("A shape cannot have the extent {}", extent);
  }
  return Dims(extents.begin(), extents.end());
}

TF_Buffer& empty_buffer(TF_Buffer* buffer) {
  if (required(buffer, "buffer to fill").data != nullptr) throw invalid_argument("The buffer to fill is not empty");
  return *buffer;
}

void fill_buffer(TF_Buffer* buffer, std::string_view bytes) {
  TF_Buffer& filled = empty_buffer(buffer);
  auto* const copy = static_cast<char*>(std::malloc(std::max<size_t>(bytes.size(), 1)));
  if (copy == nullptr) throw resource_exhausted("Out of memory when allocating {} bytes", bytes.size());
  bytes.copy(copy, bytes.size());
  filled = {copy, bytes.size(), [](void* data, size_t) { std::free(data); }};
}

TF_Buffer* new_buffer(std::string_view bytes) {
  auto buffer = std::make_unique<TF_Buffer>();
  fill_buffer(buffer.get(), bytes);
  return buffer.release();
}

}  // namespace tensormill::c_api

using namespace tensormill::c_api;

const char* TF_Version() {
  // Bindings choose how to encode strings by the leading number.
  return or_zero([] {
    static const std::string version = std::string("2.19.0+tensormill.") + tensormill::kVersion;
    return version.c_str();
  });
}

TF_Status* TF_NewStatus() { return new (std::nothrow) TF_Status; }
void TF_DeleteStatus(TF_Status* status) { delete status; }
TF_Code TF_GetCode(const TF_Status* status) { return status != nullptr ? status->code : TF_INVALID_ARGUMENT; }
const char* TF_Message(const TF_Status* status) { return status != nullptr ? status->message.c_str() : ""; }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  if (status == nullptr) return;
  status->code = code;
  try {
    status->message = code == TF_OK || message == nullptr ? "" : message;
  } catch (const std::bad_alloc&) {
    status->message.clear();
  }
  status->payloads.clear();
}

void TF_SetPayload(TF_Status* status, const char* key, const char* value) {
  if (status == nullptr || status->code == TF_OK) return;
  or_zero([&] { status->payloads.insert_or_assign(text_of(key, "key"), text_of(value, "value")); });
}

void TF_ForEachPayload(const TF_Status* status, TF_PayloadVisitor visit, void* capture) {
  if (status == nullptr || visit == nullptr) return;
  for (const auto& [key, value] : status->payloads) visit(key.c_str(), value.c_str(), capture);
}

TF_Buffer* TF_NewBuffer() { return new (std::nothrow) TF_Buffer(); }

TF_Buffer* TF_NewBufferFromString(const void* bytes, size_t length) {
  return or_zero([&] { return new_buffer(bytes_of(bytes, length, "bytes")); });
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data_deallocator != nullptr) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}

TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return buffer != nullptr ? *buffer : TF_Buffer(); }
