#include "distributed/address.h"

#include <absl/cleanup/cleanup.h>
#include <ifaddrs.h>
#include <netdb.h>

#include <array>
#include <charconv>

#include "base/error.h"

namespace tensormill::distributed {
namespace {

std::string numeric_host(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return "";
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

}  // namespace

Address Address::parse(std::string_view text) {
  constexpr std::string_view kScheme = "grpc://";
  const std::string_view rest = text.starts_with(kScheme) ? text.substr(kScheme.size()) : text;
  const size_t colon = rest.rfind(':');
  std::string_view host = rest.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  Address address{std::string(host), -1};
  const bool has_port = colon != std::string_view::npos &&
                        std::from_chars(rest.begin() + colon + 1, rest.end(), address.port).ptr == rest.end();
  if (!has_port || address.port < 0 || address.port > 65535 || host.empty() || host.find('/') != std::string::npos) {
    throw invalid_argument("'{}' is not an address like host:2222", text);
  }
  return address;
}

Address Address::resolved() const {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    throw Error(Code::kUnavailable, fmt::format("Cannot find the host {}: {}", host, gai_strerror(error)));
  }
  const absl::Cleanup release = [&] { freeaddrinfo(found); };
  const addrinfo* first = found;
  while (first != nullptr && first->ai_family != AF_INET) first = first->ai_next;
  return {numeric_host((first != nullptr ? first : found)->ai_addr), port};
}

std::string Address::interface() const {
  if (host.starts_with("127.")) return "lo";
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return "";
  const absl::Cleanup release = [&] { freeifaddrs(all); };
  for (const ifaddrs* each = all; each != nullptr; each = each->ifa_next) {
    if (numeric_host(each->ifa_addr) == host) return each->ifa_name;
  }
  return "";
}

std::string to_string(const Address& address) {
  const bool is_v6 = address.host.find(':') != std::string::npos;
  return is_v6 ? fmt::format("[{}]:{}", address.host, address.port) : fmt::format("{}:{}", address.host, address.port);
}

}  // namespace tensormill::distributed
