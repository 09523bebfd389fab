# This folder also builds alone, against an installed clsel.
cmake_minimum_required(VERSION 3.25)
project(clsel-examples LANGUAGES C CXX)
if(NOT TARGET clsel::clsel)
  find_package(clsel 1 REQUIRED)
endif()

foreach(source nbody/nbody.c pick.c saxpy.cpp share.c tasks.cpp)
  cmake_path(GET source STEM name)
  add_executable(example-${name} ${source})
  target_link_libraries(example-${name} PRIVATE clsel::clsel)
  set_target_properties(example-${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF CXX_STANDARD 20)
endforeach()
target_link_libraries(example-nbody PRIVATE m)
