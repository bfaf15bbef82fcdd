#include "base/error.h"

#include <cxxabi.h>

#include <new>
#include <stdexcept>

namespace tensormill {

Error& Error::blame(std::string_view node, std::string_view description) {
  if (node_.empty()) {
    node_ = node;
    message_ += '\n';
    message_ += description;
  }
  return *this;
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return resource_exhausted("Out of memory");
  } catch (const std::length_error&) {
    return resource_exhausted("Out of memory");
  } catch (const std::exception& error) {
    return internal_error("{}", error.what());
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is ending.
  } catch (...) {
    return {Code::kUnknown, "Something other than a std::exception was thrown"};
  }
}

}  // namespace tensormill
