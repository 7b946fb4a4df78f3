file(GLOB suites CONFIGURE_DEPENDS suites/*.cpp)
nybble_layer(conformance SOURCES attention.cpp cases.cpp cpu_subject.cpp layers.cpp mixture_cases.cpp subject.cpp ${suites} USES reference cpu)

file(GLOB on_device CONFIGURE_DEPENDS device/*.cpp)
nybble_layer(device_conformance SOURCES ${on_device} USES conformance gpu)

# They spend their time in the reference and the backends, and are slow to optimise. For why not -O0, see cli.
foreach(library nybble_conformance nybble_device_conformance)
  target_compile_options(${library} PRIVATE "$<IF:$<BOOL:${NYBBLE_SANITIZE}>,-fno-sanitize=undefined,-O1>")
endforeach()
