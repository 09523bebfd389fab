add_library(bench_harness STATIC harness.cpp)
target_include_directories(bench_harness PUBLIC .)
target_compile_definitions(bench_harness PUBLIC CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(bench_harness PUBLIC clsel_common clsel::clsel)

add_executable(bench-dct dct.cpp)
target_link_libraries(bench-dct PRIVATE bench_harness)
clsel_embed(bench-dct ../kernels/dct.cl)
