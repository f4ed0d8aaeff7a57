runtime_sources += files('epoll.c', 'file.c', 'wait.c')
