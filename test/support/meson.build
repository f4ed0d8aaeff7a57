# main(), TEST and the helpers in support.h.
support = declare_dependency(
  link_with: static_library('support', 'main.c', 'descriptors.c', 'observe.c', 'signals.c', 'tasks.c',
    include_directories: root, dependencies: [check, threads]),
  include_directories: root,
  dependencies: [check, threads])
