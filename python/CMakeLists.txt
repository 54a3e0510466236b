find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
# The stable ABI needs Python 3.12, and before that nanobind ignores the option.
# nanobind optimises for size unless told otherwise, and every eager call runs this code.
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${native_sources})
tegula_compile_by_folder(_native)
# Otherwise nanobind checks for the GIL at each change of a reference count.
target_compile_definitions(_native PRIVATE NDEBUG)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/ops)
# The kernels that `tegula.load` compiles link to this module, so it holds the whole language, and shows it.
target_link_libraries(_native PRIVATE -Wl,--whole-archive tegula -Wl,--no-whole-archive)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/tegula)

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION tegula)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION tegula)
endif()

# The build folder's python/ is a package too, for the tests.
file(GLOB package_files CONFIGURE_DEPENDS tegula/* ${PROJECT_SOURCE_DIR}/include)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/tegula)
foreach(path ${package_files})
  get_filename_component(name ${path} NAME)
  file(CREATE_LINK ${path} ${CMAKE_CURRENT_BINARY_DIR}/tegula/${name} SYMBOLIC)
endforeach()
