cli_sources += sched_sources + files(
  'act.c',
  'budget.c',
  'config.c',
  'control.c',
  'fortune.c',
  'log.c',
  'protect.c',
  'report.c',
  'sched.c',
  'spread.c',
  'start.c',
  'victim.c',
)
