# A toolchain file that builds for Arm64 with Debian's cross-compiler, and runs the tests under QEMU.
# scripts/fetch-arm64-libraries.sh fills the folder that CMAKE_FIND_ROOT_PATH should name. Libraries that are only headers
# come from the host.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
# For the libraries that those need in turn.
set(nybble_arm64_libraries ${CMAKE_FIND_ROOT_PATH}/usr/lib/aarch64-linux-gnu)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=${nybble_arm64_libraries})
