cmake_minimum_required(VERSION 3.22)
project(tegula VERSION 0.1.0 LANGUAGES CXX)

option(TEGULA_BUILD_TOOL "Build the tegula command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_BUILD_PYTHON "Build the Python package" OFF)
set(TEGULA_NVRTC_FOLDER "" CACHE PATH "Where to look for NVRTC at run time, if it is nowhere usual")

find_package(Threads REQUIRED)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB ops_sources CONFIGURE_DEPENDS ops/*.cpp)
add_library(tegula STATIC ${core_sources} ${ops_sources})
add_library(tegula::tegula ALIAS tegula)
target_compile_features(tegula PUBLIC cxx_std_20)
target_include_directories(tegula PUBLIC include)
set_target_properties(tegula PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(tegula PRIVATE -fno-semantic-interposition)
target_link_libraries(tegula PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
# Only src/ sees its own headers, so the operations are held to the public language.
set_source_files_properties(${core_sources} PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/src)
if(TEGULA_NVRTC_FOLDER)
  set_source_files_properties(src/cuda/nvrtc.cpp PROPERTIES
                              COMPILE_DEFINITIONS TEGULA_NVRTC_FOLDER="${TEGULA_NVRTC_FOLDER}")
endif()

if(TEGULA_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(NOT TEGULA_BUILD_TOOL)
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_library(tegula_reference STATIC reference/reference.cpp)
target_include_directories(tegula_reference PUBLIC reference)
target_link_libraries(tegula_reference PUBLIC tegula)

find_package(CLI11 REQUIRED)
file(GLOB tool_sources CONFIGURE_DEPENDS tool/*.cpp bench/*.cpp)
add_executable(tegula_tool ${tool_sources})
set_target_properties(tegula_tool PROPERTIES OUTPUT_NAME tegula)
target_include_directories(tegula_tool PRIVATE src bench)
target_link_libraries(tegula_tool PRIVATE tegula_reference CLI11::CLI11)
set_source_files_properties(tool/main.cpp PROPERTIES COMPILE_DEFINITIONS TEGULA_VERSION="${PROJECT_VERSION}")

file(GLOB example_sources CONFIGURE_DEPENDS examples/*.cpp)
foreach(source ${example_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE tegula_reference)
  list(APPEND examples example_${name})
endforeach()

if(TEGULA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
