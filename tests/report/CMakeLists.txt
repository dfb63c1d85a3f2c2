tally_c_test(report_text SOURCES text.c LIBRARIES report)

# Only what is marked in the source is exported, so that stripping leaves some functions nameless.
tally_program(report_holder SOURCES holder.c)
add_library(report_plugin MODULE plugin.c)
add_library(report_other_plugin MODULE plugin.c)
target_compile_definitions(report_other_plugin PRIVATE plugin_owner=other_plugin_owner)
foreach(target report_holder report_plugin report_other_plugin)
  target_compile_options(${target} PRIVATE -g -O1 -fno-builtin -fno-inline -fvisibility=hidden
    -fno-optimize-sibling-calls)
  target_link_options(${target} PRIVATE -rdynamic LINKER:--build-id)
  set_target_properties(${target} PROPERTIES PREFIX "")
endforeach()

# The parsers and the writers once more, under the sanitizers.
set(checked binary cover demangle elf elf_unwind escape failure file hash heap_file memory names
  package paths profile program rank scan symbols units wrappers write_callgraph write_flamegraph
  write_heap write_pprof ../format ../mysql/wrappers)
list(TRANSFORM checked REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/prof/report/\\1.c")
tally_c_test(report_damage SOURCES damage.c ${checked})
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_compile_options(report_damage PRIVATE -O0 ${sanitizers})
target_link_options(report_damage PRIVATE ${sanitizers})
target_compile_definitions(report_damage PRIVATE SAMPLE_ELF="$<TARGET_FILE:report_plugin>")
add_dependencies(report_damage report_plugin)

foreach(name command files export symbols live servers)
  tally_python_test(report_${name} test_${name}.py)
endforeach()
