# For each model, the planted bugs that spin must find, and what it says of each.
model_variants = {
  'wakeup': {
    'NO_FENCE': 'stranded',
    'NO_LAST_LOOK': 'stranded',
    'NO_RETRY': 'stranded',
    'NO_SUCCESSOR': 'stranded',
    'NO_MONITOR_POLL': 'stranded',
    'NO_SPINNING_AGAIN': 'stranded',
  },
  'park': {
    'NO_TOKEN': 'invalid end state',
    'UNLOCKED_SHORTCUT': 'invalid end state',
    'COMMIT_BEFORE_UNMOUNT': 'mounted',
  },
  'guard': {
    'NAMED_LATE': 'invalid end state',
    'NO_TOKEN_CHECK': 'invalid end state',
    'MOVER_IGNORES_TOKEN': 'invalid end state',
  },
  'handoff': {
    'NO_ANSWER': 'holder',
    'NO_OWNER_CHECK': 'holder',
    'NO_SEQUENCE': 'holder',
    'NO_WAIT_FOR_KICK': 'meant',
    'UNTIMED_KICK': 'acceptance cycle',
  },
  'close': {
    'NO_HAZARD_WAIT': 'tried==held',
    'NO_VERSION_CHECK': 'invalid end state',
    'NO_REREGISTER': 'invalid end state',
    'NO_RELAY': 'invalid end state',
    'CLOSE_WITHOUT_RECORD': 'tried==held',
  },
}
check_model = find_program('check')
foreach name, variants : model_variants
  model = files(name + '.pml')
  test('model-' + name, check_model, args: model, suite: 'model', timeout: 300)
  foreach variant, symptom : variants
    test('model-@0@-@1@'.format(name, variant.to_lower()), check_model, args: [model, variant, symptom],
      suite: 'model', timeout: 300)
  endforeach
endforeach
