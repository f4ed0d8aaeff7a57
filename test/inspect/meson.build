# Whatever the build type, the subject has the symbols, lines and frames that the tests look for.
subject = executable('subject', 'subject.c', include_directories: root, dependencies: threads,
  c_args: ['-g', '-O2', '-U_FORTIFY_SOURCE'])

inspect_environment = command_environment + {
  'SUBJECT': subject.full_path(),
  'LC_ALL': 'C.UTF-8',
}
subject_control = static_library('control', 'control.c', dependencies: shell)

foreach name : ['doctor', 'failures', 'ps', 'stacks', 'stat', 'top', 'trace']
  test(name, executable(name, name + '.c', link_with: subject_control, dependencies: shell),
    env: inspect_environment, depends: [libweft, weft, subject, gdb_script], suite: 'inspect', timeout: 300)
endforeach

api_test = executable('api', 'api.c', dependencies: support)
test('api native', api_test, suite: 'inspect', timeout: 120)
test('api', api_test, env: preloaded, depends: libweft, suite: 'inspect', timeout: 120)
