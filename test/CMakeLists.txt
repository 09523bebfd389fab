add_library(test-icd MODULE icd/test_icd.cpp)
target_include_directories(test-icd SYSTEM PRIVATE ${CLSEL_OPENCL_INCLUDE_DIR})
target_compile_definitions(test-icd PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(test-icd PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
