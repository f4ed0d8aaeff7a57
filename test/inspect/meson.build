# Whatever the build type, the subject has the symbols, lines and frames that the tests look for.
subject = executable('subject', 'subject.c', include_directories: root, dependencies: threads,
  c_args: ['-g', '-O2', '-U_FORTIFY_SOURCE'])

inspect_args = ['-DBUILD_ROOT="@0@"'.format(meson.project_build_root()),
  '-DSUBJECT_SOURCE="@0@"'.format(meson.current_source_dir() / 'subject.c')]
inspect_dependencies = [support, dependency('jansson')]
inspect_harness = static_library('harness', 'harness.c', c_args: inspect_args, dependencies: inspect_dependencies)

foreach name : ['doctor', 'failures', 'stacks', 'stat', 'trace']
  test(name, executable(name, name + '.c', c_args: inspect_args, link_with: inspect_harness,
      dependencies: inspect_dependencies),
    depends: [libweft, weft, subject, gdb_script], suite: 'inspect', timeout: 300)
endforeach

api_test = executable('api', 'api.c', dependencies: support)
test('api native', api_test, suite: 'inspect', timeout: 120)
test('api', api_test, env: preloaded, depends: libweft, suite: 'inspect', timeout: 120)
