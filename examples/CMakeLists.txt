# Each NAME.cpp is a program, NAME. What they share is in support/.

find_package(CLI11 REQUIRED)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(gradtape_example_support STATIC ${support})
gradtape_configure(gradtape_example_support)
target_include_directories(gradtape_example_support PUBLIC . support)
target_include_directories(gradtape_example_support SYSTEM PUBLIC ${STB_INCLUDE_DIR})
target_link_libraries(gradtape_example_support PUBLIC gradtape::nn CLI11::CLI11 Eigen3::Eigen)
# The arithmetic is all in the library, and CLI11 takes several times as long to compile at -O3.
target_compile_options(gradtape_example_support PUBLIC -O0)
# These two go through every byte of a photograph or a book.
set_source_files_properties(support/images.cpp support/text.cpp PROPERTIES COMPILE_OPTIONS -O1)
# Where `./dev example` puts what it downloads.
set_source_files_properties(transfer_learning.cpp PROPERTIES
  COMPILE_DEFINITIONS GRADTAPE_DOWNLOADS="${PROJECT_BINARY_DIR}/downloads")

file(GLOB programs CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  gradtape_configure(${name})
  target_link_libraries(${name} PRIVATE gradtape_example_support)
endforeach()
if(TARGET gradtape::mpi)
  target_link_libraries(image_classifier PRIVATE gradtape::mpi)
endif()
