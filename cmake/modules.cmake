function(clsel_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${CLSEL_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# clsel_module(NAME FOLDER SOURCES ... USES ...) makes the static library clsel_NAME.
# Its headers are included as "NAME/file.hpp" through a link that only its users have on their include path, so
# using a module that is not listed fails the build.
function(clsel_module name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;USES")
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  set(root ${PROJECT_BINARY_DIR}/modules/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${folder} ${root}/${name} SYMBOLIC)
  add_library(clsel_${name} STATIC)
  clsel_unity(clsel_${name})
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    target_sources(clsel_${name} PRIVATE ${source})
  endforeach()
  target_include_directories(clsel_${name} PUBLIC ${root})
  target_link_libraries(clsel_${name} PUBLIC ${arg_USES})
endfunction()

# clsel_embed(TARGET FILE...) turns each file x.y into the string embedded::x_y in "embedded/x_y.hpp".
function(clsel_embed target)
  set(root ${CMAKE_CURRENT_BINARY_DIR}/${target}_embedded)
  foreach(file IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH file NORMALIZE)
    cmake_path(GET file FILENAME name)
    string(MAKE_C_IDENTIFIER ${name} symbol)
    file(READ ${file} text)
    file(CONFIGURE OUTPUT ${root}/embedded/${symbol}.hpp @ONLY CONTENT
         "#pragma once\nnamespace embedded {\ninline constexpr const char* @symbol@ = R\"embedded(@text@)embedded\";\n}\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  target_include_directories(${target} SYSTEM PRIVATE ${root})
endfunction()

# clsel_helper(TARGET) puts a program or plug-in where the library looks for it.
function(clsel_helper target)
  set_target_properties(${target} PROPERTIES PREFIX ""
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/clsel LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/clsel)
  add_dependencies(clsel_helpers ${target})
  install(TARGETS ${target} DESTINATION lib/clsel)
endfunction()
add_custom_target(clsel_helpers)
