library_sources += files(
  'leave.c',
  'markers.c',
  'names.c',
  'plan.c',
  'problems.c',
  'regions.c',
  'report.c',
  'snapshot.c',
  'store.c',
  'thread.c',
  'totals.c',
  'watch.c',
)
