# A toolchain file that configures a Mac's build on Linux, with the Clang and the macOS headers of the Zig in the folder
# $ZIG. The libraries that it finds are the host's, so nothing can be linked: scripts/check_macos.py only compiles.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
find_program(CMAKE_INSTALL_NAME_TOOL false)  # CMake insists on one.

# `zig c++` knows neither -fsyntax-only nor -march, so its Clang is called directly, and libc++ is configured here. As on
# a Mac, libc++ then refuses what the oldest supported system lacks.
set(flags "--target=arm64-apple-macosx13.0 -nostdinc -D_LIBCPP_ABI_NAMESPACE=__1 -D_LIBCPP_PSTL_BACKEND_SERIAL")
foreach(setting ABI_VERSION=1 HAS_FILESYSTEM=1 HAS_LOCALIZATION=1 HAS_MONOTONIC_CLOCK=1 HAS_RANDOM_DEVICE=1 HAS_TERMINAL=1
                HAS_THREADS=1 HAS_UNICODE=1 HAS_VENDOR_AVAILABILITY_ANNOTATIONS=1 HAS_WIDE_CHARACTERS=1
                HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE)
  string(APPEND flags " -D_LIBCPP_${setting}")
endforeach()
foreach(folder libcxx/include libcxxabi/include include libc/include/any-darwin-any)
  string(APPEND flags " -isystem \"$ENV{ZIG}/lib/${folder}\"")
endforeach()
foreach(language CXX OBJCXX)
  set(CMAKE_${language}_COMPILER $ENV{ZIG}/zig clang)
  set(CMAKE_${language}_FLAGS_INIT ${flags})
endforeach()
