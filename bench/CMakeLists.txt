# The programs and preloads that bench/run drives. `cmake --build build --target bench` builds them.
add_custom_target(bench)

# A workload that links only libc, so that any allocator can be preloaded. It is optimised in every
# build type, and -fno-builtin keeps the compiler from removing its allocations.
function(bench_program name)
  add_executable(${name} ${ARGN} programs/workload.c)
  target_compile_options(${name} PRIVATE -O2 -fno-builtin)
  target_link_libraries(${name} PRIVATE ${TALLY_LIBC})
  add_dependencies(bench ${name})
endfunction()

function(bench_preload name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "")
  target_compile_options(${name} PRIVATE -O2 -fno-builtin -fno-plt)
  target_link_libraries(${name} PRIVATE ${TALLY_LIBC})
  add_dependencies(bench ${name})
endfunction()

bench_preload(bench_mimalloc preload/mimalloc.c)
bench_preload(bench_switcher preload/switcher.c programs/workload.c)
bench_preload(bench_witness preload/witness.c)

bench_program(bench_asked programs/asked.c)
bench_program(bench_idle programs/idle.c)
bench_program(bench_latency programs/latency.c)
bench_program(bench_sample_cost programs/sample_cost.c)
bench_program(bench_micro programs/micro.c programs/micro_single.c programs/micro_threads.c
              programs/micro_servers.c)
