cmake_minimum_required(VERSION 3.22)
project(tegula VERSION 0.1.0 LANGUAGES CXX)

option(TEGULA_BUILD_TOOL "Build the tegula command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_INSTALL "Install the library and its CMake package" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_BY_FOLDER "Compile each folder as one unit, which is faster from scratch" ON)
option(TEGULA_BUILD_PYTHON "Build the Python package" OFF)
set(TEGULA_NVRTC_FOLDER "" CACHE PATH "Where to look for NVRTC at run time, if it is nowhere usual")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CXX_FLAGS)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(Threads REQUIRED)

include(cmake/Building.cmake)
include(cmake/TegulaKernels.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB ops_sources CONFIGURE_DEPENDS ops/*.cpp)
# Only src/ sees its own headers, so the operations are held to the public language.
add_library(tegula_ops OBJECT ${ops_sources})
add_library(tegula STATIC ${core_sources} $<TARGET_OBJECTS:tegula_ops>)
add_library(tegula::tegula ALIAS tegula)
foreach(target tegula tegula_ops)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition -Wno-attributes
                         "SHELL:-include \"${PROJECT_SOURCE_DIR}/src/support/exports.h\"")
  tegula_compile_by_folder(${target})
endforeach()
tegula_embed(${PROJECT_SOURCE_DIR}/src/explain/page)
# An ahead-of-time library holds a copy of these parts of the runtime.
tegula_embed(${PROJECT_SOURCE_DIR}/src/ahead/embedded
             ${PROJECT_SOURCE_DIR}/src/cuda/driver_api.h ${PROJECT_SOURCE_DIR}/src/cuda/tensor_map_spec.h
             ${PROJECT_SOURCE_DIR}/src/runtime/views.h ${PROJECT_SOURCE_DIR}/src/runtime/overlap.h)
target_include_directories(tegula PRIVATE src)
target_include_directories(tegula SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(tegula PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
if(TEGULA_NVRTC_FOLDER)
  set_source_files_properties(src/cuda/nvrtc_search.cpp PROPERTIES
                              COMPILE_DEFINITIONS TEGULA_NVRTC_FOLDER="${TEGULA_NVRTC_FOLDER}")
endif()

if(TEGULA_INSTALL)
  include(cmake/Install.cmake)
endif()

if(TEGULA_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(NOT TEGULA_BUILD_TOOL)
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_library(tegula_reference STATIC reference/reference.cpp reference/whole_attention.cpp)
target_include_directories(tegula_reference PUBLIC reference)
target_link_libraries(tegula_reference PUBLIC tegula)

find_package(CLI11 REQUIRED)
file(GLOB tool_sources CONFIGURE_DEPENDS tool/*.cpp bench/*.cpp)
add_executable(tegula_tool ${tool_sources})
set_target_properties(tegula_tool PROPERTIES OUTPUT_NAME tegula)
tegula_compile_by_folder(tegula_tool)
target_include_directories(tegula_tool PRIVATE src bench)
target_link_libraries(tegula_tool PRIVATE tegula_reference CLI11::CLI11)
set_source_files_properties(tool/main.cpp PROPERTIES COMPILE_DEFINITIONS TEGULA_VERSION="${PROJECT_VERSION}")

if(TEGULA_INSTALL)
  install(TARGETS tegula_tool)
endif()

file(GLOB example_sources CONFIGURE_DEPENDS examples/*.cpp)
foreach(source ${example_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE tegula_reference)
  list(APPEND examples example_${name})
endforeach()

if(TEGULA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(fuzz)
  add_subdirectory(tests)
  add_subdirectory(tests/mock)
endif()
