# Regular expressions, string fingerprints and Unicode.
find_library(RE2_LIBRARY re2 REQUIRED)
find_library(FARMHASH_LIBRARY farmhash REQUIRED)
find_library(ICU_LIBRARY icuuc REQUIRED)
target_link_libraries(tensormill_ops PUBLIC ${RE2_LIBRARY} ${FARMHASH_LIBRARY} ${ICU_LIBRARY})
