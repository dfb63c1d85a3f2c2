# Each folder here tests one part of the product and lists its own tests.

# A toolchain file sets these to run the tests on a libc that is not the machine's.
add_link_options(${TALLY_TEST_LINK_OPTIONS})

# A program for tests to run. -fno-builtin keeps the compiler from removing its allocations.
function(tally_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_compile_options(${name} PRIVATE -fno-builtin)
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} ${TALLY_LIBC})
endfunction()

# A C program that is a test by itself. LIBRARIES is `tallymalloc` for the library as users get
# it, `alloc_objects` (and `prof_objects`) to reach inside it, or `report` for the command's parts.
function(tally_c_test name)
  tally_program(${name} ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

# A Python unittest file. It finds the build in TALLY_BUILD, and imports from tests/support.
function(tally_python_test name file)
  add_test(NAME ${name} COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
    "TALLY_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests;PYTHONDONTWRITEBYTECODE=1")
endfunction()

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part ${parts})
  get_filename_component(folder ${part} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
