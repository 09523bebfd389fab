# Adds to the tarball the libraries that a grid node may lack, with their licences. Drivers, MPI, LLVM and the C and
# C++ runtimes must be the node's own.

if(NOT CPACK_GENERATOR STREQUAL TGZ)
  return()
endif()
set(root ${CPACK_TEMPORARY_INSTALL_DIRECTORY})
file(GLOB programs ${root}/bin/*)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_INCLUDE_REGEXES "^lib(boost_program_options|fmt|hwloc|png16)\\." PRE_EXCLUDE_REGEXES ".")
if(CPACK_CLSEL_CLBLAST)
  list(APPEND libraries ${CPACK_CLSEL_CLBLAST}.1)
endif()

foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} real)
  file(COPY_FILE ${real} ${root}/lib/clsel/${name})
  cmake_path(GET real FILENAME real_name)
  execute_process(COMMAND dpkg-query --search */${real_name} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(package AND EXISTS /usr/share/doc/${package}/copyright)
    file(INSTALL /usr/share/doc/${package}/copyright DESTINATION ${root}/share/doc/clsel/licences/${package})
  else()
    message(WARNING "The licence of ${name} was not found; add it before you pass the tarball on.")
  endif()
endforeach()
