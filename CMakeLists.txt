cmake_minimum_required(VERSION 3.25)
project(clsel VERSION 1.0.0 DESCRIPTION "OpenCL on mixed-vendor nodes and clusters" LANGUAGES C CXX)

option(CLSEL_APPS "Build the commands" ${PROJECT_IS_TOP_LEVEL})
option(CLSEL_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(CLSEL_BENCH "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(CLSEL_MPI "Build the MPI plug-in, if MPI is there" ON)
option(CLSEL_LLVM "Build the program that reads kernels, if the libraries of LLVM and Clang are there" ON)
set(CLSEL_LLVM_ROOT "" CACHE PATH "Their prefix, as in /usr/lib/llvm-19. The default is any from version 14 on")
set(CLSEL_BUILT_COMPILER "" CACHE FILEPATH "That program from another build of these sources, to use in its place")
option(CLSEL_UNITY "Compile each module as one file, which is several times quicker from scratch" ON)
option(CLSEL_WERROR "Treat compiler warnings as errors" OFF)
set(CLSEL_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The time goes into kernels, so -O3 would only make the build slower.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# GCC takes the sources of a unity build for headers, and warns of their anonymous types.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers $<$<BOOL:${CLSEL_WERROR}>:-Werror>)

if(CLSEL_SANITIZE)
  # Optimising instrumented code takes long, and pays only for the targets that set CLSEL_BUSY.
  add_compile_options(-fsanitize=${CLSEL_SANITIZE} -fno-sanitize-recover=all -g1 -D_GLIBCXX_ASSERTIONS
                      $<IF:$<BOOL:$<TARGET_PROPERTY:CLSEL_BUSY>>,-O1,-O0>)
  add_link_options(-fsanitize=${CLSEL_SANITIZE})
endif()

# The build tree is laid out like an installed one, since programs find their helpers relative to themselves.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
# The tarball has further libraries in lib/clsel.
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib $ORIGIN/../lib/clsel $ORIGIN/clsel $ORIGIN/../clsel)


find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
if(CLSEL_MPI)
  find_package(MPI COMPONENTS C)
endif()
# FindOpenCL would prefer a CUDA toolkit's headers, which lack the dispatch table.
find_path(CLSEL_OPENCL_INCLUDE_DIR CL/cl_icd.h REQUIRED)
find_library(CLSEL_OPENCL_LIBRARY OpenCL REQUIRED)
find_library(CLSEL_CLBLAST_LIBRARY clblast)

include(cmake/modules.cmake)
add_subdirectory(runtime)
add_subdirectory(probes)
if(CLSEL_APPS)
  add_subdirectory(apps)
endif()
if(CLSEL_APPS AND CLSEL_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(test)
endif()
if(CLSEL_APPS AND CLSEL_BENCH)
  add_subdirectory(bench)
endif()
include(cmake/install.cmake)
