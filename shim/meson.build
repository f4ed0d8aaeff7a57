subdir('patch')
