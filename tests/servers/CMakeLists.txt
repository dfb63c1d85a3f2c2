# Real servers on the library.
tally_python_test(servers_mysql servers_test.py MySql)
tally_python_test(servers_mariadb servers_test.py MariaDb)
tally_python_test(servers_harness harness_test.py)
tally_python_test(servers_flags_mysql flags_test.py MySql)
tally_python_test(servers_flags_mariadb flags_test.py MariaDb)
tally_python_test(others_slice ../others --slice)

# The demo shows the commands explain and report.
set(command_table ${PROJECT_SOURCE_DIR}/prof/cli/commands.def)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${command_table})
file(STRINGS ${command_table} commands)
if("COMMAND(explain)" IN_LIST commands AND "COMMAND(report)" IN_LIST commands)
  tally_python_test(servers_demo demo_test.py)
endif()
