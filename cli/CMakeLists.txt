file(GLOB sources CONFIGURE_DEPENDS *.cpp pages/*.cpp)
add_executable(tensormend ${sources})
tensormend_unite(tensormend)
target_link_libraries(tensormend PRIVATE tensormend::cli tensormend::optimizer indicators::indicators
                                         nlohmann_json::nlohmann_json)
tensormend_embed(pages/style.css pages/html.cpp)
