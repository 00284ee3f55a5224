cli_sources += files(
  'code.c',
  'count.c',
  'lcov.c',
  'llvm.c',
  'map.c',
  'output.c',
  'report.c',
  'runs.c',
  'stacks.c',
  'table.c',
)
