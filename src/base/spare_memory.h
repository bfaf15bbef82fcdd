#pragma once

namespace tensormill {

// Returns to the system the freed memory that allocate() and malloc keep for later steps. Any thread may call it.
void release_spare_memory();

}  // namespace tensormill
