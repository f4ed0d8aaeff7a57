# The patcher is tested alone, against a stand-in for the runtime's entry.
patcher = static_library('patcher', patch_sources, lock_source,
  include_directories: root, c_args: '-mgeneral-regs-only', dependencies: zydis)
patch_harness = static_library('patch-harness', 'harness_x86_64.c', 'entry_x86_64.S',
  include_directories: root, dependencies: support)
patch_sites = shared_library('sites', 'sites_x86_64.S')
patch_textrel = shared_library('textrel', 'sites_x86_64.S', c_args: '-DTEXT_RELOCATION', link_args: '-Wl,-z,notext')
# The layout of older linkers: headers, code and unwind tables share the first segment.
patch_joined = shared_library('joined', 'sites_x86_64.S', link_args: '-Wl,-z,noseparate-code')

verifier = files('verify.c', 'verify_x86_64.c')
executable('verify-objects', 'verify_objects.c', verifier, include_directories: root, link_with: patcher,
  dependencies: zydis)

patch_tests = {
  'sites': files('sites_test_x86_64.c'),
  'objects': files('objects_test.c'),
  'traps': files('traps_test.c'),
  'verify': files('verify_test.c') + verifier,
  'mutate': files('mutate_test.c', 'fuzz_target.c'),
}
foreach name, sources : patch_tests
  program = executable(name, sources, include_directories: root, link_with: [patch_harness, patcher, patch_sites],
    dependencies: [support, zydis, cc.find_library('dl')],
    c_args: ['-DSITES_PATH="@0@"'.format(patch_sites.full_path()),
      '-DTEXTREL_PATH="@0@"'.format(patch_textrel.full_path()),
      '-DJOINED_PATH="@0@"'.format(patch_joined.full_path())])
  test('patch-' + name, program, suite: 'patch', depends: [patch_textrel, patch_joined], timeout: 600)
endforeach
