clsel_module(probes . SOURCES arithmetic.cpp examine.cpp free_memory.cpp gemm.cpp memory.cpp memory_test.cpp power.cpp probe.cpp
                              rank.cpp rig.cpp self_test.cpp transfers.cpp
             USES clsel_opencl)
clsel_embed(clsel_probes arithmetic.cl memory.cl memory_test.cl rank.cl self_test.cl)
