# Pure: no OpenCL, MPI, clock, thread, file or environment.
clsel_module(model model SOURCES blas.cpp buffer.cpp changes.cpp compare.cpp cores.cpp device.cpp device_table.cpp
                                 gemm_tuning.cpp launch.cpp reduce.cpp region.cpp rows.cpp text.cpp validate.cpp version.cpp words.cpp
             USES fmt::fmt Boost::headers)
clsel_module(protocol protocol SOURCES encoding.cpp instructions.cpp USES clsel_model)
clsel_module(analysis analysis SOURCES bands.cpp evaluator.cpp infer.cpp launches.cpp linear.cpp overwrites.cpp paths.cpp
                                       sharing.cpp tables.cpp tiles.cpp
             USES clsel_model)
clsel_module(check check SOURCES declarations.cpp inspection.cpp proof.cpp trial.cpp walker.cpp USES clsel_analysis)
clsel_module(graph graph SOURCES accesses.cpp instruction_graph.cpp USES clsel_protocol)
clsel_module(memory memory SOURCES allocation_plan.cpp allocations.cpp batch_builder.cpp homes.cpp memory_table.cpp
             USES clsel_protocol)
clsel_module(schedule schedule SOURCES adaptive.cpp chunk_times.cpp closed_form.cpp cost_model.cpp estimates.cpp fixed.cpp
                                       forecast.cpp greedy.cpp kernel_state.cpp learner.cpp partitions.cpp pace.cpp
                                       placement.cpp placer.cpp placer_options.cpp recurring_traffic.cpp schedule.cpp
                                       shares.cpp split_audit.cpp timeline.cpp uniform.cpp
             USES clsel_memory)
clsel_module(select select SOURCES requirements.cpp select.cpp USES clsel_schedule)
clsel_module(recovery recovery SOURCES failed_regions.cpp journal.cpp pieces.cpp spot_check.cpp watchdog.cpp USES clsel_schedule)
clsel_module(engine engine SOURCES batches.cpp distributed.cpp engine.cpp faults.cpp launch_run.cpp plan_cache.cpp planning.cpp
                                   private_results.cpp recovery.cpp spot_checks.cpp
             USES clsel_recovery)
clsel_module(simulate simulate SOURCES contents.cpp simulation.cpp USES clsel_engine clsel_graph)
set_target_properties(clsel_model clsel_graph clsel_memory clsel_simulate PROPERTIES CLSEL_BUSY ON)
set_source_files_properties(model/version.cpp PROPERTIES COMPILE_DEFINITIONS CLSEL_VERSION="${PROJECT_VERSION}")

# Effects.
clsel_module(opencl opencl SOURCES cl.cpp clblast.cpp confinement.cpp copier.cpp device_queries.cpp parallel_memcpy.cpp drivers.cpp events.cpp
  facts.cpp images.cpp prelude.cpp programs.cpp ram.cpp seat.cpp staging.cpp task_probe.cpp task_queue.cpp
  task_source.cpp USES clsel_model Threads::Threads ${CMAKE_DL_LIBS})
clsel_embed(clsel_opencl opencl/task_loop.cl opencl/task_probe.cl)
target_include_directories(clsel_opencl SYSTEM PUBLIC ${CLSEL_OPENCL_INCLUDE_DIR})
target_compile_definitions(clsel_opencl PUBLIC CL_TARGET_OPENCL_VERSION=300 CL_USE_DEPRECATED_OPENCL_1_0_APIS
  CL_USE_DEPRECATED_OPENCL_1_1_APIS CL_USE_DEPRECATED_OPENCL_1_2_APIS CL_USE_DEPRECATED_OPENCL_2_2_APIS)
clsel_module(store store SOURCES store.cpp USES clsel_model nlohmann_json::nlohmann_json)
clsel_module(executor executor SOURCES arguments.cpp blas.cpp captured_output.cpp chunk_launch.cpp crash_notice.cpp device_buffers.cpp device_driver.cpp executor.cpp
  host_memory.cpp image_copies.cpp in_flight_chunk.cpp piece_store.cpp private_copies.cpp snapshot_store.cpp spool.cpp task_runner.cpp words.cpp worker.cpp
             USES clsel_graph clsel_opencl clsel_transport)
clsel_embed(clsel_executor executor/changes.cl)
clsel_module(transport transport SOURCES channel.cpp child.cpp fabric.cpp helpers.cpp launcher.cpp process.cpp USES clsel_protocol ${CMAKE_DL_LIBS})

clsel_module(node node SOURCES acquire.cpp convoy.cpp folder.cpp leases.cpp quarantine.cpp USES clsel_opencl clsel_store)

# Front ends.
clsel_module(api api SOURCES aliases.cpp amd_ids.cpp buffer_versions.cpp checker.cpp choice.cpp cluster.cpp inference.cpp isolated_executor.cpp leasing.cpp links.cpp
                             listing.cpp loader.cpp local_node.cpp macro_probe.cpp router.cpp serve.cpp session.cpp session_blas.cpp session_footprints.cpp
                             session_kernels.cpp session_promotions.cpp
                             shared_folder.cpp split_settings.cpp summary_text.cpp survey.cpp task_stream.cpp
                             testbed.cpp trace.cpp translator.cpp workload.cpp
             USES clsel_check clsel_engine clsel_node clsel_select clsel_store clsel_transport clsel_executor)

add_executable(clsel-child child/main.cpp)
target_link_libraries(clsel-child PRIVATE clsel_probes clsel_transport clsel_executor)
clsel_helper(clsel-child)

# Open MPI and MPICH differ in their binary interfaces, so each has a plug-in.
function(clsel_mpi_plugin name library)
  add_library(${name} MODULE transport/mpi_fabric.cpp)
  target_link_libraries(${name} PRIVATE clsel_transport ${library} Threads::Threads)
  target_compile_definitions(${name} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  clsel_helper(${name})
endfunction()
if(MPI_C_FOUND)
  include(CheckSymbolExists)
  set(CMAKE_REQUIRED_INCLUDES ${MPI_C_INCLUDE_DIRS} ${MPI_C_HEADER_DIR})
  check_symbol_exists(OPEN_MPI mpi.h CLSEL_HAS_OPEN_MPI)
  find_package(PkgConfig)
  if(CLSEL_HAS_OPEN_MPI AND PkgConfig_FOUND)
    pkg_check_modules(MPICH QUIET IMPORTED_TARGET GLOBAL mpich)
  endif()
  if(CLSEL_HAS_OPEN_MPI)
    clsel_mpi_plugin(clsel-mpi MPI::MPI_C)
  else()
    clsel_mpi_plugin(clsel-mpich MPI::MPI_C)
  endif()
  if(TARGET PkgConfig::MPICH)
    clsel_mpi_plugin(clsel-mpich PkgConfig::MPICH)
  endif()
endif()

if(CLSEL_LLVM)
  include(${PROJECT_SOURCE_DIR}/cmake/clang.cmake)
endif()
if(CLSEL_BUILT_COMPILER)
  add_custom_target(clsel-compiler COMMAND ${CMAKE_COMMAND} -E copy_if_different ${CLSEL_BUILT_COMPILER}
                                           ${PROJECT_BINARY_DIR}/lib/clsel/clsel-compiler)
  add_dependencies(clsel_helpers clsel-compiler)
elseif(CLSEL_CLANG_INCLUDE_DIR)
  clsel_module(compiler compiler SOURCES atomics.cpp builtins.cpp compile.cpp expressions.cpp flow.cpp frontend.cpp
                                         functions.cpp outline.cpp preprocess.cpp rewrite.cpp translate.cpp
    USES clsel_opencl ${CLSEL_CLANG_LIBRARY} ${CLSEL_LLVM_LIBRARY})
  clsel_embed(clsel_compiler ${CLSEL_OPENCL_C_HEADER})
  target_include_directories(clsel_compiler SYSTEM PRIVATE ${CLSEL_CLANG_INCLUDE_DIR})
  # The time goes into Clang's library, whose headers are slow to optimise.
  target_compile_options(clsel_compiler PRIVATE -O0)
  add_executable(clsel-compiler compiler/main.cpp)
  target_link_libraries(clsel-compiler PRIVATE clsel_compiler clsel_transport)
  # Unlike a RUNPATH, an RPATH also finds what the tarball's Clang needs in turn.
  target_link_options(clsel-compiler PRIVATE LINKER:--disable-new-dtags)
  set_property(TARGET clsel-compiler APPEND PROPERTY INSTALL_RPATH $ORIGIN/clang/lib)
  clsel_helper(clsel-compiler)
elseif(CLSEL_LLVM)
  message(WARNING "clsel needs the development files of Clang and LLVM 14 or later to read kernels. Without them, "
                  "footprints must be declared, and task queues and streaming are not available.")
endif()

# What `clsel exec` needs beyond the library.
if(CLSEL_APPS)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.1)
  add_library(clsel_affinity STATIC node/affinity.cpp)
  target_link_libraries(clsel_affinity PUBLIC clsel_node PRIVATE PkgConfig::HWLOC)

  add_library(clsel-leased MODULE platform/icd/leased.cpp)
  target_link_libraries(clsel-leased PRIVATE clsel_node)
  target_link_options(clsel-leased PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/platform/icd/exports.map)
  clsel_helper(clsel-leased)

  clsel_module(platform platform SOURCES backend.cpp binary.cpp context.cpp device.cpp event.cpp image.cpp image_transfers.cpp kernel.cpp
    memory.cpp pixels.cpp platform.cpp program.cpp sampler.cpp sequencer.cpp table.cpp transfers.cpp USES clsel_api)
  add_library(clsel-virtual MODULE platform/icd/virtual.cpp)
  target_link_libraries(clsel-virtual PRIVATE clsel_platform)
  target_link_options(clsel-virtual PRIVATE LINKER:-z,nodelete LINKER:--wrap=__cxa_atexit
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/platform/icd/exports.map)
  clsel_helper(clsel-virtual)
endif()

add_library(clsel SHARED api/c/blas.cpp api/c/boundary.cpp api/c/buffers.cpp api/c/dispatch.cpp api/c/lease.cpp api/c/pick.cpp api/c/share.cpp
  api/c/tasks.cpp)
add_library(clsel::clsel ALIAS clsel)
clsel_unity(clsel)
target_include_directories(clsel PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_include_directories(clsel SYSTEM PUBLIC $<BUILD_INTERFACE:${CLSEL_OPENCL_INCLUDE_DIR}>)
target_link_libraries(clsel PRIVATE clsel_api
  INTERFACE $<BUILD_INTERFACE:${CLSEL_OPENCL_LIBRARY}> $<INSTALL_INTERFACE:OpenCL::OpenCL>)
# Its handler for crashes must stay loaded.
target_link_options(clsel PRIVATE LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/c/exports.map)
set_target_properties(clsel PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
add_dependencies(clsel clsel_helpers)
