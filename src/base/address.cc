#include "base/address.h"

#include <absl/cleanup/cleanup.h>
#include <ifaddrs.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <set>

#include "base/error.h"

namespace tensormill {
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

std::vector<SocketAddress> Address::look_up() const {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); error != 0) {
    throw Error(Code::kUnavailable, fmt::format("Cannot find the host {}: {}", host, gai_strerror(error)));
  }
  const absl::Cleanup release = [&] { freeaddrinfo(found); };
  std::vector<SocketAddress> all;
  std::set<std::string_view> seen;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    if (!seen.emplace(reinterpret_cast<const char*>(each->ai_addr), each->ai_addrlen).second) continue;
    std::memcpy(&all.emplace_back(SocketAddress{.size = each->ai_addrlen}).storage, each->ai_addr, each->ai_addrlen);
  }
  return all;
}

Address Address::resolved() const {
  const std::vector<SocketAddress> all = look_up();
  const auto first = std::ranges::find(all, AF_INET, [](const SocketAddress& each) { return each.get()->sa_family; });
  return {numeric_host((first != all.end() ? *first : all.front()).get()), port};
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

}  // namespace tensormill
