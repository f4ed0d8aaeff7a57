add_languages('cpp', native: false)
check = dependency('check')
preloaded = {'LD_PRELOAD': libweft.full_path(), 'WEFT_REQUIRE': '1'}

subdir('support')
subdir('unit')
subdir('model')
subdir('behaviour')
subdir('patch')
subdir('stress')
subdir('install')
if get_option('tools')
  subdir('command')
  subdir('inspect')
  subdir('bench')
endif
