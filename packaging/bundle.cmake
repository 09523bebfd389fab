# Adds to the tarball the libraries that a grid node may lack, with their licences. Drivers, MPI and the C and C++
# runtimes must be the node's own.

cmake_policy(VERSION 3.25)
if(NOT CPACK_GENERATOR STREQUAL TGZ)
  return()
endif()
set(root ${CPACK_TEMPORARY_INSTALL_DIRECTORY})
file(GLOB programs ${root}/bin/*)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_INCLUDE_REGEXES "^lib(boost_program_options|fmt|hwloc|png16)\\." PRE_EXCLUDE_REGEXES ".")
if(EXISTS ${root}/lib/clsel/clsel-compiler)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${root}/lib/clsel/clsel-compiler RESOLVED_DEPENDENCIES_VAR for_clang
    PRE_EXCLUDE_REGEXES "^(ld-linux|lib(c|m|gcc_s|stdc\\+\\+|fmt)\\.)")
endif()
if(CPACK_CLSEL_CLBLAST)
  list(APPEND libraries ${CPACK_CLSEL_CLBLAST}.1)
endif()

foreach(library IN LISTS libraries for_clang)
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} real)
  # Drivers must not meet Clang's libraries, so those have a folder that only clsel-compiler searches.
  # LLVM looks for its own in ../lib.
  set(folder ${root}/lib/clsel)
  if(library IN_LIST for_clang)
    set(folder ${folder}/clang/lib)
  endif()
  file(MAKE_DIRECTORY ${folder})
  file(COPY_FILE ${real} ${folder}/${name})
  cmake_path(GET real FILENAME real_name)
  execute_process(COMMAND dpkg-query --search */${real_name} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(package AND EXISTS /usr/share/doc/${package}/copyright)
    file(INSTALL /usr/share/doc/${package}/copyright DESTINATION ${root}/share/doc/clsel/licences/${package})
  else()
    message(WARNING "The licence of ${name} was not found; add it before you pass the tarball on.")
  endif()
endforeach()
