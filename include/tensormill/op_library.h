// What a file of a user's ops includes: all that Tensormill's own are written with.
#pragma once

#include "base/cancellation.h"    // IWYU pragma: export
#include "base/dtype_dispatch.h"  // IWYU pragma: export
#include "base/thread_pool.h"     // IWYU pragma: export
#include "ops/family.h"           // IWYU pragma: export
