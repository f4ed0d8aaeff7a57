random_program = executable('random-program',
  'program/blocking.c', 'program/channel.c', 'program/descriptors.c', 'program/expect.c', 'program/locks.c',
  'program/main.c', 'program/processes.c', 'program/signals.c', 'program/spawn.c', 'program/streams.c',
  'program/threads.c', 'program/timing.c', 'program/waiting.c',
  include_directories: root, dependencies: [threads, cc.find_library('m')])
differential = executable('differential', 'differential.c', include_directories: root)

# Both drivers stay native, as watchdogs, and preload only what they start.
test('differential-native', differential, args: ['--seeds', '200'],
  depends: random_program, suite: ['stress', 'native'], timeout: 600)
test('differential-preloaded', differential, args: ['--seeds', '500', '--library', libweft],
  depends: random_program, suite: ['stress', 'preloaded'], timeout: 600)

soak_server = executable('soak-server', 'soak_server.c', dependencies: threads)
soak = find_program('soak')
short_soak = ['--seconds', '5', '--connections', '300', '--build', meson.project_build_root()]
test('soak-native', soak, args: [short_soak, '--native'],
  depends: [soak_server, libweft], suite: ['stress', 'native'], timeout: 300)
test('soak-preloaded', soak, args: short_soak,
  depends: [soak_server, libweft], suite: ['stress', 'preloaded'], timeout: 300)
