find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS core/array.cpp core/kernel.cpp core/module.cpp core/runtime.cpp)
clsel_unity(_core)
target_link_libraries(_core PRIVATE clsel_lu clsel::clsel)
# Its sources are not ours to lint.
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

if(SKBUILD)
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS _core LIBRARY DESTINATION .)
  return()
endif()

# With build/python on PYTHONPATH, the package works in place.
set(package ${CMAKE_CURRENT_BINARY_DIR}/clsel)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS clsel/*.py clsel/*.pyi clsel/py.typed)
foreach(source IN LISTS sources ITEMS ${PROJECT_BINARY_DIR}/bin)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
