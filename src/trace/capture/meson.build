library_sources += files(
  'capture.c',
  'doctor.c',
  'drain.c',
  'events.c',
  'file.c',
  'filters.c',
  'flight.c',
  'mappings.c',
  'plan.c',
  'refusals.c',
  'sideband.c',
  'tracers.c',
)
