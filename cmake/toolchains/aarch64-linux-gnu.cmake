# Cross-compiles for 64-bit ARM with Debian's g++-aarch64-linux-gnu, and runs tests with qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

# g++ would note each place where its calling convention differs from that of much older releases.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)

# This CPU has only ARMv8.0, so an instruction that some processors lack stops the test.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu)
