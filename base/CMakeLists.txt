if(TENSORMEND_RUNNER_ONLY)
  tensormend_leave_out(isolation.cpp machine.cpp parallel.cpp process.cpp scratch_folder.cpp
                       zip_unpack.cpp)
else()
  tensormend_leave_out(zip_unpack_absent.cpp)
  set(needs OpenMP::OpenMP_CXX ZLIB::ZLIB ${CMAKE_DL_LIBS})
endif()
tensormend_library(base PUBLIC fmt::fmt PRIVATE found::xxhash ${needs})
