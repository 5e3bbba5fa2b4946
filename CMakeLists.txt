# Builds the C++ tests and, under cmake-js, the addon. binding.gyp reads the same native/sources.txt.
cmake_minimum_required(VERSION 3.19)
project(tensordump CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(SANITIZE "" CACHE STRING "The value of -fsanitize, such as thread or address,undefined")

add_compile_options(-Wall -Wextra -Wno-psabi $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
if(SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${SANITIZE})
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS native/sources.txt)
execute_process(COMMAND node ${PROJECT_SOURCE_DIR}/scripts/units.mjs ${PROJECT_BINARY_DIR}/units
                OUTPUT_VARIABLE CORE_SOURCES OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "\n" ";" CORE_SOURCES "${CORE_SOURCES}")
set(BINDING_SOURCES ${CORE_SOURCES})
list(FILTER CORE_SOURCES EXCLUDE REGEX "-binding.cpp$")
list(FILTER BINDING_SOURCES INCLUDE REGEX "-binding.cpp$")

find_package(Threads REQUIRED)
add_library(core STATIC ${CORE_SOURCES})
target_include_directories(core PUBLIC native)
target_link_libraries(core PUBLIC Threads::Threads)

if(CMAKE_JS_VERSION AND NOT SANITIZE)
  add_library(tensordump SHARED ${BINDING_SOURCES})
  set_target_properties(tensordump PROPERTIES PREFIX "" SUFFIX ".node")
  target_include_directories(tensordump SYSTEM PRIVATE ${CMAKE_JS_INC})
  target_compile_definitions(tensordump PRIVATE NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS
                                                NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
  target_link_libraries(tensordump PRIVATE core)
  target_link_options(tensordump PRIVATE $<$<PLATFORM_ID:Linux>:-Wl,-z,nodelete>)
endif()

file(GLOB TEST_SOURCES CONFIGURE_DEPENDS test/native/*.cpp)
add_executable(native_tests ${TEST_SOURCES})
target_link_libraries(native_tests PRIVATE core)
