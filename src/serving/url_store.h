// Reads fsspec's URLs for a program that has no Python in it, by asking python/tensormill/files/url_reader.py.
#pragma once

#include <string>

namespace tensormill::serving {

// Makes that the store of every scheme. `python` is started when a URL is first used, and again if it dies or hangs.
void read_urls_with(const std::string& python);

}  // namespace tensormill::serving
