nybble_layer(base
  SOURCES atomic_file.cpp byte_count.cpp cancellation.cpp cpu_count.cpp cpu_features.cpp dtype.cpp elements.cpp error.cpp
          fork_safe_mutex.cpp mapped_file.cpp memory.cpp shape.cpp tensor.cpp thread_pool.cpp
  LIBRARIES fmt::fmt Threads::Threads)
