# The runtime's data structures, each alone against a naive model.
unit_subjects = {
  'runq': files('../../sched/runq.c'),
  'timer': files('../../sched/timer.c'),
  'futex_queue': files('../../shim/futex_queue.c'),
  'ranges': files('../../sched/os/ranges.c', '../../sched/os/alloc.c'),
}
foreach name, subject : unit_subjects
  program = executable(name, name + '_test.c', subject, lock_source, dependencies: support)
  test('unit-' + name, program, suite: 'unit', timeout: 120)
endforeach
