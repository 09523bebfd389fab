# The installed tree is relocatable: everything finds everything else relative to itself, in bin and lib.

include(CMakePackageConfigHelpers)

install(TARGETS clsel EXPORT clsel-targets LIBRARY DESTINATION lib)
install(DIRECTORY runtime/include/clsel DESTINATION include)
install(EXPORT clsel-targets NAMESPACE clsel:: DESTINATION lib/cmake/clsel)
write_basic_package_version_file(clsel-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(packaging/clsel.pc.in clsel.pc @ONLY)
install(FILES packaging/clsel-config.cmake ${PROJECT_BINARY_DIR}/clsel-config-version.cmake DESTINATION lib/cmake/clsel)
install(FILES ${PROJECT_BINARY_DIR}/clsel.pc DESTINATION lib/pkgconfig)

if(NOT CLSEL_APPS)
  return()
endif()
install(TARGETS clsel-command clsel-dct clsel-gemm clsel-heat clsel-hpl clsel-md clsel-solve clsel-sum clsel-tpacf
  DESTINATION bin)
if(SKBUILD)
  return()
endif()
install(FILES packaging/clsel.1 DESTINATION share/man/man1)
install(FILES packaging/completion.bash DESTINATION share/bash-completion/completions RENAME clsel)
install(FILES README.md CONTRIBUTING.md DESTINATION share/doc/clsel)
install(DIRECTORY docs examples slurm DESTINATION share/doc/clsel USE_SOURCE_PERMISSIONS)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_PACKAGE_CONTACT "The clsel project")
  set(CPACK_PACKAGE_DESCRIPTION
    "It measures each OpenCL device, and spreads unmodified kernels over the\nuseful ones and over MPI ranks.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/packaging/bundle.cmake)
  set(CPACK_CLSEL_CLBLAST ${CLSEL_CLBLAST_LIBRARY})
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
    "libclblast1, libopenblas0-pthread | liblapack.so.3, ocl-icd-opencl-dev, openmpi-bin, pocl-opencl-icd | opencl-icd")
  include(CPack)
endif()
