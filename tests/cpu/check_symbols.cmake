# Fails if objects compiled for one instruction set define a function outside its namespace. The linker could pick that
# copy for all callers, and the program would then crash on CPUs without the instruction set.
execute_process(COMMAND ${NM} --defined-only --extern-only --demangle ${OBJECTS}
  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9a-f]+ [TW] [^\n]+" functions "${listing}")
if(NOT functions)
  message(FATAL_ERROR "nm listed no functions")
endif()
list(FILTER functions EXCLUDE REGEX "nybble::cpu::${ISA}::")
if(functions)
  message(FATAL_ERROR "compiled for ${ISA}, but outside its namespace: ${functions}")
endif()
