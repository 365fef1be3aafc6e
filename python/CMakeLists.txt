# What `tensormend.Session` loads. It has a C interface, so one wheel serves each Python.
add_library(tensormend-session MODULE native/session.cpp)
target_link_libraries(tensormend-session PRIVATE tensormend::executor)
target_link_options(tensormend-session PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(
  tensormend-session PROPERTIES CXX_VISIBILITY_PRESET hidden
                                LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
