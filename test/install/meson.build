# The quick checks. ./run, which builds and installs everything twice, is too slow to be among them.
test('call-table', find_program('../../tools/call-table'), args: '--check', suite: 'install', timeout: 300)
test('drop-in', find_program('drop-in.sh'), args: drop_in, suite: 'install', timeout: 300)
if get_option('tools')
  test('manuals', find_program('manuals.sh'), args: [weft, command_page, overview_page], suite: 'install',
    timeout: 300)
  test('completion', find_program('completion.sh'), args: [weft, completion], suite: 'install', timeout: 300)
endif
