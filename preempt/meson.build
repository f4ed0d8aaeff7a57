runtime_sources += files('handler_x86_64.c', 'sysmon.c')
