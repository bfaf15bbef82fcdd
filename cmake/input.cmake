# Compressed record and text files.
find_package(ZLIB REQUIRED)
target_link_libraries(tensormill_formats PUBLIC ZLIB::ZLIB)
