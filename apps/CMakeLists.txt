find_package(PNG REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS program_options)

# The public headers without the library: the command holds the runtime itself.
add_library(clsel_headers INTERFACE)
target_include_directories(clsel_headers INTERFACE $<TARGET_PROPERTY:clsel,INTERFACE_INCLUDE_DIRECTORIES>)

clsel_module(files files SOURCES array.cpp io.cpp npy.cpp png.cpp pnm.cpp recognition.cpp USES clsel_headers fmt::fmt PNG::PNG)
clsel_module(common common SOURCES application.cpp command_line.cpp USES clsel_files Boost::program_options
             nlohmann_json::nlohmann_json)

clsel_module(command clsel SOURCES checkpoint.cpp source_identity.cpp commands.cpp devices.cpp examine.cpp exec.cpp
  exec_each.cpp exec_ranks.cpp execute.cpp inferred_text.cpp job.cpp job_node.cpp job_plan.cpp job_steps.cpp json_file.cpp lease.cpp plan.cpp probe.cpp
  progress.cpp report.cpp report_changes.cpp report_html.cpp report_json.cpp report_metrics.cpp report_outliers.cpp
  report_table.cpp run.cpp snapshots.cpp tune.cpp
  USES clsel_affinity clsel_api clsel_common clsel_simulate)
clsel_embed(clsel_command clsel/report.css)
add_executable(clsel-command clsel/main.cpp)
target_link_libraries(clsel-command PRIVATE clsel_command)
set_target_properties(clsel-command PROPERTIES OUTPUT_NAME clsel)
add_dependencies(clsel-command clsel_helpers)

add_executable(clsel-gemm gemm.cpp)
target_link_libraries(clsel-gemm PRIVATE clsel_common clsel::clsel)
clsel_module(tpacf tpacf SOURCES catalogue.cpp fields.cpp heading.cpp pairs.cpp titles.cpp USES clsel_files)
clsel_embed(clsel_tpacf ../kernels/tpacf.cl)
add_executable(clsel-tpacf tpacf/main.cpp)
target_link_libraries(clsel-tpacf PRIVATE clsel_tpacf clsel_common clsel::clsel)
clsel_module(md md SOURCES atoms.cpp cells.cpp field.cpp reference.cpp xyz.cpp USES clsel_files Boost::headers)
clsel_embed(clsel_md ../kernels/md.cl)
add_executable(clsel-md md/main.cpp)
target_link_libraries(clsel-md PRIVATE clsel_md clsel_common clsel::clsel)

clsel_module(lu lu SOURCES hpl_input.cpp lapack.cpp layout.cpp panel.cpp solver.cpp system.cpp
             USES clsel_files Boost::headers Threads::Threads ${CMAKE_DL_LIBS})
clsel_embed(clsel_lu ../kernels/lu.cl)
foreach(name hpl solve)
  add_executable(clsel-${name} lu/${name}.cpp)
  target_link_libraries(clsel-${name} PRIVATE clsel_lu clsel_common clsel::clsel)
endforeach()
clsel_embed(clsel-hpl ../kernels/hpl.cl)

foreach(name sum dct heat)
  add_executable(clsel-${name} ${name}.cpp)
  target_link_libraries(clsel-${name} PRIVATE clsel_common clsel::clsel)
  clsel_embed(clsel-${name} ../kernels/${name}.cl)
endforeach()

# These need libclsel, and some users of their modules do without it.
set_source_files_properties(common/application.cpp lu/solver.cpp lu/system.cpp md/field.cpp tpacf/pairs.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
