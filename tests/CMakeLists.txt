# Each folder tests/<label>/ of C++ files is one Catch2 program, test_<label>, and one ctest label.
# A folder with a CMakeLists.txt of its own describes itself.

find_package(Catch2 REQUIRED)

set(GRADTAPE_TEST_FLAGS -O0 CACHE STRING "Flags for the tests' own code, which is quicker to run than to optimise")
set(GRADTAPE_SKIPPED_TESTS "" CACHE STRING "Labels to leave out of the build")
set(GRADTAPE_TEST_FILTER "" CACHE STRING "Which of Catch2's test cases to run")

add_library(gradtape_testing OBJECT support/main.cpp support/testing.cpp)
gradtape_configure(gradtape_testing)
set_target_properties(gradtape_testing PROPERTIES UNITY_BUILD OFF)
target_include_directories(gradtape_testing PUBLIC support ${PROJECT_SOURCE_DIR}/autograd/src)
target_compile_definitions(gradtape_testing PUBLIC GRADTAPE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_options(gradtape_testing PUBLIC ${GRADTAPE_TEST_FLAGS})
target_link_libraries(gradtape_testing
  PUBLIC gradtape::nn Catch2::Catch2 Eigen3::Eigen nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX ZLIB::ZLIB)

# These run on the best kernels that the machine has, like the rest, and again on each older set,
# less the tests tagged [one-set].
set(labels_for_every_set core ops)
set(older_sets "")
if(GRADTAPE_DISPATCH AND EXISTS /proc/cpuinfo)
  file(STRINGS /proc/cpuinfo cpu_flags REGEX "^flags" LIMIT_COUNT 1)
  if(cpu_flags MATCHES " avx2")
    list(APPEND older_sets baseline)
  endif()
  if(cpu_flags MATCHES " avx512vl")
    list(APPEND older_sets avx2)
  endif()
endif()

function(gradtape_test_program label)
  add_executable(test_${label} ${ARGN})
  gradtape_configure(test_${label})
  set_target_properties(test_${label} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(test_${label} PRIVATE gradtape_testing)
  add_test(NAME ${label} COMMAND test_${label} ${GRADTAPE_TEST_FILTER})
  set_tests_properties(${label} PROPERTIES LABELS ${label})
  if(label IN_LIST labels_for_every_set)
    foreach(set IN LISTS older_sets)
      add_test(NAME ${label}.${set} COMMAND test_${label} "~[one-set]~[.]")
      set_tests_properties(${label}.${set} PROPERTIES LABELS ${label} ENVIRONMENT GRADTAPE_ISA=${set})
    endforeach()
  endif()
endfunction()

file(GLOB labels LIST_DIRECTORIES true CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM labels reference support ${GRADTAPE_SKIPPED_TESTS})
foreach(label IN LISTS labels)
  file(GLOB sources CONFIGURE_DEPENDS ${label}/*.cpp)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${label}/CMakeLists.txt)
    add_subdirectory(${label})
  elseif(sources)
    gradtape_test_program(${label} ${sources})
  endif()
endforeach()
