# A script that copies the public headers, and those of the engine that they need, into the folder TO. There
# "base/tensor.h" becomes "tensormill/base/tensor.h", so that it cannot be confused with a header of the user's.
cmake_minimum_required(VERSION 3.25)

file(GLOB pending RELATIVE ${SOURCE}/include/tensormill ${SOURCE}/include/tensormill/*.h)
while(pending)
  list(POP_FRONT pending header)
  if(header IN_LIST gathered)
    continue()
  endif()
  list(APPEND gathered ${header})

  unset(path)
  find_file(path ${header} PATHS ${SOURCE}/include/tensormill ${GENERATED}/tensormill ${SOURCE}/src
            NO_DEFAULT_PATH NO_CACHE REQUIRED)
  file(READ ${path} text)
  string(REGEX REPLACE "\n#include \"(tensormill/)?([^\"]+)\"" "\n#include \"tensormill/\\2\"" text "${text}")
  string(REGEX MATCHALL "\n#include \"tensormill/[^\"]+" included "${text}")
  list(TRANSFORM included REPLACE "\n#include \"tensormill/" "")
  list(APPEND pending ${included})

  set(old_text "")
  if(EXISTS ${TO}/${header})
    file(READ ${TO}/${header} old_text)
  endif()
  if(NOT text STREQUAL old_text)
    file(WRITE ${TO}/${header} "${text}")
  endif()
endwhile()

file(GLOB_RECURSE stale RELATIVE ${TO} ${TO}/*)
list(REMOVE_ITEM stale ${gathered})
foreach(header IN LISTS stale)
  file(REMOVE ${TO}/${header})
endforeach()
