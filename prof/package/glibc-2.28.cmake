# A toolchain file: Debian's gcc for TALLY_PROCESSOR (x86_64 or aarch64), with glibc 2.28 in place
# of its own. TALLY_GLIBC is the conda-forge environment that `tests/setup release` makes.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TALLY_PROCESSOR TALLY_GLIBC)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${TALLY_PROCESSOR})
set(CMAKE_C_COMPILER ${TALLY_PROCESSOR}-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${TALLY_PROCESSOR}-linux-gnu-g++)
set(CMAKE_SYSROOT ${TALLY_GLIBC}/${TALLY_PROCESSOR}-conda-linux-gnu/sysroot)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)

# Even with a sysroot, these compilers prefer the headers, start files and libraries beside them.
# RHEL 8's gdb and rpm predate DWARF 5.
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=include
                OUTPUT_VARIABLE compiler_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
set(CMAKE_C_FLAGS_INIT
    "-gdwarf-4 -nostdinc -isystem ${compiler_headers} -isystem ${CMAKE_SYSROOT}/usr/include")
set(libraries ${CMAKE_SYSROOT}/lib64:${TALLY_GLIBC}/lib)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-B${CMAKE_SYSROOT}/usr/lib64 -L${CMAKE_SYSROOT}/usr/lib64 \
-L${TALLY_GLIBC}/lib -Wl,-rpath-link,${libraries}")
endforeach()

# What is built runs on that glibc too. Where no emulator is needed, test programs name its loader.
if(TALLY_PROCESSOR STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(loader ${CMAKE_SYSROOT}/lib64/ld-2.28.so)
  set(CMAKE_CROSSCOMPILING_EMULATOR ${loader} --library-path ${libraries})
  set(TALLY_TEST_LINK_OPTIONS
      LINKER:--dynamic-linker,${loader},--disable-new-dtags,-rpath,${libraries})
else()
  set(CMAKE_CROSSCOMPILING_EMULATOR
      qemu-${TALLY_PROCESSOR} -L ${CMAKE_SYSROOT} -E LD_LIBRARY_PATH=${libraries})
endif()
