# Not in the suite `unit`, which the lab repeats: a thousand processes are too slow there.
test_programs += {
  'tasks_charging': {'sources': files('test_charging.c'), 'suite': 'tasks'},
}
