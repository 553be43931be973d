# Cross-compiles with Clang, as the wheels are built, and Debian's MinGW. Runs tests under Wine.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER clang)
set(CMAKE_C_COMPILER_TARGET x86_64-w64-mingw32)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)

# Clang does not find Debian's libgcc by itself.
execute_process(COMMAND x86_64-w64-mingw32-gcc -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
get_filename_component(libgcc_folder "${libgcc}" DIRECTORY)
set(CMAKE_EXE_LINKER_FLAGS_INIT -L${libgcc_folder})
set(CMAKE_SHARED_LINKER_FLAGS_INIT -L${libgcc_folder})
