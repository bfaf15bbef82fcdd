# The parser behind src/formats/json.
find_package(simdjson REQUIRED)
target_link_libraries(tensormill_formats PUBLIC simdjson::simdjson)
