# The weft command checks settings with the library's own table.
settings_source = files('settings.c')
lock_source = files('os/lock.c')

hosted_sources += settings_source
runtime_sources += lock_source + files(
  'context_x86_64.c', 'domain.c', 'find.c', 'g.c', 'handoff.c', 'lend.c', 'm.c', 'observe.c', 'park.c', 'ready.c',
  'runq.c', 'schedtrace.c', 'schedule.c', 'stack.c', 'steal.c', 'switch_x86_64.S', 'timer.c', 'yield.c',
  'os/alloc.c', 'os/bytes_x86_64.S', 'os/clock.c', 'os/ranges.c', 'os/sys_x86_64.S', 'os/text.c',
)
