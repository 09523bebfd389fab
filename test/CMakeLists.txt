add_library(test-icd MODULE icd/test_icd.cpp)
target_include_directories(test-icd SYSTEM PRIVATE ${CLSEL_OPENCL_INCLUDE_DIR})
target_compile_definitions(test-icd PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(test-icd PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# mpirun loads drivers too, and has no sanitizer.
target_compile_options(test-icd PRIVATE -fno-sanitize=all)
target_link_options(test-icd PRIVATE -fno-sanitize=all)

find_package(doctest REQUIRED)
# Tests spend their time in drivers, so optimising them would only slow the build.
add_compile_options(-O0)
include_directories(.)

add_executable(test-unit unit/main.cpp unit/amd_ids_test.cpp unit/engine_test.cpp unit/fault_test.cpp unit/graph_test.cpp unit/inference_test.cpp
                         unit/linear_algebra_test.cpp unit/md_test.cpp unit/model_test.cpp unit/pace_test.cpp unit/placement_test.cpp unit/predict_test.cpp
                         unit/region_test.cpp unit/residency_test.cpp unit/select_test.cpp unit/source_test.cpp
                         unit/stored_test.cpp unit/translation_test.cpp)
target_compile_definitions(test-unit PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
# These spend theirs in loops over arrays.
set_source_files_properties(unit/fault_test.cpp unit/residency_test.cpp PROPERTIES COMPILE_OPTIONS -O1)
clsel_unity(test-unit)
target_link_libraries(test-unit PRIVATE clsel_command clsel_lu clsel_md clsel_probes clsel_platform doctest::doctest)
add_dependencies(test-unit clsel_helpers)
add_test(NAME unit COMMAND test-unit)
# Freed memory is overwritten, so that all fault schedules notice its use, and not only those that run under ASan.
set_tests_properties(unit PROPERTIES ENVIRONMENT
  "CLSEL_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache;GLIBC_TUNABLES=glibc.malloc.perturb=165:glibc.malloc.tcache_count=0")

# The end-to-end tests start these, with the drivers and ranks that each needs.
add_executable(test-split device/split_test.cpp)
target_link_libraries(test-split PRIVATE clsel_api doctest::doctest)
clsel_embed(test-split device/everything.cl device/steps.cl)
add_executable(test-library device/library_test.cpp)
target_link_libraries(test-library PRIVATE clsel::clsel doctest::doctest)
add_executable(test-check device/check_test.cpp)
target_link_libraries(test-check PRIVATE clsel::clsel doctest::doctest)
add_executable(test-cluster device/cluster_test.cpp)
target_link_libraries(test-cluster PRIVATE clsel::clsel doctest::doctest)
add_executable(test-tasks device/tasks_test.cpp)
target_link_libraries(test-tasks PRIVATE clsel::clsel doctest::doctest)
add_executable(test-inference device/inference_test.cpp)
target_link_libraries(test-inference PRIVATE clsel_api doctest::doctest)
# These know nothing of clsel.
add_executable(test-guest device/guest.cpp)
add_executable(test-plain device/plain.cpp)
clsel_embed(test-plain device/plain.cl)
add_executable(test-virtual device/virtual_test.cpp)
foreach(program test-guest test-plain test-virtual)
  target_include_directories(${program} SYSTEM PRIVATE ${CLSEL_OPENCL_INCLUDE_DIR})
  target_link_libraries(${program} PRIVATE ${CLSEL_OPENCL_LIBRARY} doctest::doctest Threads::Threads)
endforeach()
add_executable(test-tenant device/tenant.cpp)
target_link_libraries(test-tenant PRIVATE clsel::clsel)
if(MPI_C_FOUND)
  add_executable(test-communicator device/communicator.c)
  target_link_libraries(test-communicator PRIVATE clsel::clsel MPI::MPI_C)
  add_executable(test-ranks-pick device/ranks_pick.c)
  target_link_libraries(test-ranks-pick PRIVATE clsel::clsel MPI::MPI_C)
endif()
if(TARGET PkgConfig::MPICH)
  add_executable(test-communicator-mpich device/communicator.c)
  target_link_libraries(test-communicator-mpich PRIVATE clsel::clsel PkgConfig::MPICH)
endif()

# Without libFuzzer, the same program runs the files that it is given.
add_executable(fuzz-parsers fuzz/parsers.cpp)
target_link_libraries(fuzz-parsers PRIVATE clsel_command clsel_lu clsel_md clsel_tpacf clsel_platform)
if(CLSEL_SANITIZE MATCHES fuzzer)
  target_link_options(fuzz-parsers PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzz-parsers PRIVATE fuzz/replay.cpp)
endif()
