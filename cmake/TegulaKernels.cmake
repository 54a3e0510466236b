# tegula_add_kernels(target SOURCES file... [ARCHS sm_90a...] [LIBRARIES library...])
#
# Makes a static library and the C header <target>.h from the TEGULA_AHEAD_OF_TIME lines in the sources. Building it takes
# NVRTC and no GPU; running it takes the CUDA driver alone. LIBRARIES are what the sources need.
function(tegula_add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "SOURCES;ARCHS;LIBRARIES")
  if(NOT given_SOURCES OR given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: tegula_add_kernels(target SOURCES file... [ARCHS sm_90a...] [LIBRARIES library...])")
  endif()
  list(REMOVE_DUPLICATES given_ARCHS)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}_files)
  string(MAKE_C_IDENTIFIER ${target} identifier)

  file(CONFIGURE OUTPUT ${folder}/writer.cpp CONTENT
       "#include <tegula/export.h>\nint main(int count, char** words) { return tegula::detail::write_ahead_of_time(count, words); }\n")
  add_executable(${target}_writer EXCLUDE_FROM_ALL ${given_SOURCES} ${folder}/writer.cpp)
  target_link_libraries(${target}_writer PRIVATE tegula::tegula ${given_LIBRARIES})
  file(MAKE_DIRECTORY ${folder}/out)
  add_custom_command(OUTPUT ${folder}/out/${target}.cpp ${folder}/out/${target}.h
                     COMMAND ${target}_writer ${folder}/out ${target} ${identifier} ${given_ARCHS}
                     DEPENDS ${target}_writer
                     COMMENT "Compiling the kernels of ${target}" VERBATIM)

  find_package(Threads REQUIRED)
  add_library(${target} STATIC ${folder}/out/${target}.cpp ${folder}/out/${target}.h)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${folder}/out>)
  target_compile_features(${target} PRIVATE cxx_std_17)
  target_compile_options(${target} PRIVATE -O2 -w -fwrapv -fno-exceptions -fno-rtti)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON  PUBLIC_HEADER ${folder}/out/${target}.h)
endfunction()
