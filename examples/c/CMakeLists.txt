cmake_minimum_required(VERSION 3.20)
project(TensormillCExamples LANGUAGES C)

find_package(Tensormill REQUIRED)

foreach(program train_classifier run_saved_model)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE Tensormill::tensormill_c)
endforeach()
