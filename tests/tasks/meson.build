test_programs += {
  'tasks_charging': {'sources': files('test_charging.c')},
}
