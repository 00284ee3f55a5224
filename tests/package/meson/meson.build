# Its standard and warnings differ from upmu's, as a user's may.
project('consumer', 'c', default_options: ['c_std=gnu99', 'warning_level=1', 'werror=true'])

executable('server', 'server.c', dependencies: dependency('upmu'), install: true)
executable('self_count', 'self_count.c',
  dependencies: dependency('upmu', static: true),
  install: true,
)
run_target('count', command: [find_program('upmu'), 'stat', '-e', 'page-faults', 'true'])
