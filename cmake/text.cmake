# Regular expressions and string fingerprints.
find_library(RE2_LIBRARY re2 REQUIRED)
find_library(FARMHASH_LIBRARY farmhash REQUIRED)
target_link_libraries(tensormill_ops PUBLIC ${RE2_LIBRARY} ${FARMHASH_LIBRARY})
