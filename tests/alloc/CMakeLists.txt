# The allocator from inside. These link alloc/ alone, which shows that it stands without prof/.

foreach(module runs classes pages records slab accounting caches)
  tally_c_test(alloc_${module} SOURCES ${module}.c LIBRARIES alloc_objects)
endforeach()

tally_program(alloc_recall SOURCES recall.c LIBRARIES alloc_objects)
tally_python_test(alloc_recall test_recall.py)

tally_program(alloc_decay SOURCES decay.c LIBRARIES alloc_objects)
target_link_options(alloc_decay PRIVATE LINKER:--wrap=os_barrier_register,--wrap=pthread_create)
tally_python_test(alloc_decay test_decay.py)
