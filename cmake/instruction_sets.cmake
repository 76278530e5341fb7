# Builds the CPU kernels once for each instruction set, and adds the copies to a library.
#
# An inline function compiled for AVX-512 must never stand in for its namesake elsewhere. So each
# copy is linked into one object, in which every symbol but its table of kernels is made local.
# That is sound because the kernels have no static initialiser.

include(CheckCXXCompilerFlag)
include(CheckCXXSourceCompiles)

# The C library's vector mathematics (glibc 2.35 and later), for the functions that are seldom hot.
function(gradtape_find_libmvec)
  set(CMAKE_REQUIRED_LIBRARIES mvec)
  check_cxx_source_compiles("extern \"C\" void _ZGVeN16v_erff(); int main() { _ZGVeN16v_erff(); }"
                            GRADTAPE_HAS_LIBMVEC)
endfunction()

function(gradtape_add_kernels library)
  set(sets baseline)
  if(GRADTAPE_DISPATCH AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
    list(APPEND sets avx2 avx512)
    target_compile_definitions(${library} PRIVATE GRADTAPE_X86_KERNELS)
    gradtape_find_libmvec()
    # Beside Clang, CMAKE_LINKER may be lld, which lacks --force-group-allocation.
    find_program(GRADTAPE_GNU_LD NAMES ld.bfd ld REQUIRED)
  endif()
  set(avx2_flags -mavx2 -mfma)
  set(avx512_flags -mavx2 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  if(GRADTAPE_HAS_LIBMVEC)
    target_link_libraries(${library} PRIVATE mvec)
  endif()

  # Has GCC interleave the independent vectors of a pointwise loop, as Clang does by itself.
  set_source_files_properties(src/cpu/kernels/pointwise.cpp PROPERTIES
    COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")

  # GCC would keep the register tile's strides in vector registers, and fetching them delays the multipliers.
  set(tile_flags -fno-version-loops-for-strides -mtune-ctrl=^inter_unit_moves_to_vec,^inter_unit_moves_from_vec)
  list(JOIN tile_flags " " probe)
  check_cxx_compiler_flag("${probe}" GRADTAPE_HAS_TILE_FLAGS)
  if(GRADTAPE_HAS_TILE_FLAGS)
    set_source_files_properties(src/cpu/kernels/register_tile.cpp PROPERTIES COMPILE_OPTIONS "${tile_flags}")
  endif()

  foreach(set IN LISTS sets)
    set(copy gradtape_kernels_${set})
    add_library(${copy} OBJECT ${ARGN})
    gradtape_configure(${copy})
    set_target_properties(${copy} PROPERTIES POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF)
    target_include_directories(${copy} PRIVATE include src)
    target_compile_definitions(${copy} PRIVATE GRADTAPE_KERNEL_TABLE=gradtape_kernels_${set}
                                               $<$<BOOL:${GRADTAPE_HAS_LIBMVEC}>:GRADTAPE_LIBMVEC>)
    # Multiply-adds are fused only where the source says so, which keeps an element's bits the same
    # in every loop that computes it.
    target_compile_options(${copy} PRIVATE ${${set}_flags} -ffp-contract=off -fwrapv -fno-math-errno -Wno-psabi
                           $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
    if(sets STREQUAL "baseline")
      target_sources(${library} PRIVATE $<TARGET_OBJECTS:${copy}>)
      continue()
    endif()
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${copy}.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${GRADTAPE_GNU_LD} -r --force-group-allocation $<TARGET_OBJECTS:${copy}> -o ${object}
      COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=${copy} ${object}
      DEPENDS ${copy} $<TARGET_OBJECTS:${copy}>
      COMMAND_EXPAND_LISTS VERBATIM)
    target_sources(${library} PRIVATE ${object})
  endforeach()
endfunction()
