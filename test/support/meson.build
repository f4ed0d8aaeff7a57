# main(), TEST and the helpers in support.h.
support = declare_dependency(
  link_with: static_library('support', 'main.c', 'children.c', 'clocks.c', 'descriptors.c', 'memory.c',
    'observe.c', 'rights.c', 'signals.c', 'tasks.c',
    include_directories: root, dependencies: [check, threads]),
  include_directories: root,
  dependencies: [check, threads])
