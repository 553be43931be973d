# The Python package's extension modules: one for each .pyx file, linked with the C that it calls.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
set(cython ${Python_EXECUTABLE} -m cython)

function(add_extension name)
  python_add_library(${name} MODULE WITH_SOABI ${PROJECT_BINARY_DIR}/${name}.c)
  target_include_directories(${name} PRIVATE csrc csrc/include)
  target_compile_options(${name} PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-O1 -fwrapv -ffp-contract=off>)
  target_link_libraries(${name} PRIVATE hmmc::static)
  install(TARGETS ${name} DESTINATION hmmc/_native)
endfunction()

# Cython's memoryviews, compiled once for all the modules.
add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/_hmmc_cython.c
  COMMAND ${cython} -X freethreading_compatible=True
    --generate-shared=${PROJECT_BINARY_DIR}/_hmmc_cython.c)
add_extension(_hmmc_cython)

# Translates some modules in one process, since Cython's start costs as much as a small module.
function(add_modules)
  list(TRANSFORM ARGN REPLACE "^.*/(.*)\\.pyx$" "\\1" OUTPUT_VARIABLE names)
  list(TRANSFORM names REPLACE ".+" "${PROJECT_BINARY_DIR}/\\0.c" OUTPUT_VARIABLE outputs)
  add_custom_command(OUTPUT ${outputs}
    COMMAND ${cython} -3 -I src --shared=hmmc._native._hmmc_cython
      -X boundscheck=False,wraparound=False,freethreading_compatible=True
      ${ARGN} -o ${PROJECT_BINARY_DIR}/
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DEPENDS ${ARGN} ${declarations})
  list(GET names 0 first)
  set(translation translate_${first} PARENT_SCOPE)
  add_custom_target(translate_${first} DEPENDS ${outputs})
  foreach(name IN LISTS names)
    add_extension(${name})
    add_dependencies(${name} translate_${first})
  endforeach()
endfunction()

file(GLOB declarations CONFIGURE_DEPENDS src/hmmc/_native/*.pxd)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/hmmc/_native/*.pyx)
if(CMAKE_C_COMPILER_LAUNCHER) # A compiler cache is a sign of many small rebuilds.
  foreach(source IN LISTS modules)
    add_modules(${source})
  endforeach()
else()
  add_modules(${modules})
  add_dependencies(hmmc_common ${translation}) # Starts it first, so that no core waits for it.
endif()
