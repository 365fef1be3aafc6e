#include "compiler/cpu/host_archive.h"

asm(".pushsection .rodata\n"
    "tensormend_host_start: .incbin \"" TENSORMEND_HOST_ARCHIVE
    "\"\n"
    "tensormend_host_end: .byte 0\n"
    ".popsection");

extern "C" {
[[gnu::visibility("hidden")]] extern const char tensormend_host_start[];
[[gnu::visibility("hidden")]] extern const char tensormend_host_end[];
}

namespace tensormend::native::cpu {

std::string_view host_archive() { return {tensormend_host_start, tensormend_host_end}; }

}  // namespace tensormend::native::cpu
