# The image codecs behind src/formats/media.
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(GIF REQUIRED)
target_link_libraries(tensormill_formats PUBLIC JPEG::JPEG PNG::PNG GIF::GIF)
