model_dep = declare_dependency(sources: policy_sources + files('model.c'))
mechanism_dep = declare_dependency(sources: sched_sources)

test_programs += {
  'sched_budget': {'sources': files('test_budget.c'), 'dependencies': [model_dep]},
  'sched_protect': {'sources': files('test_protect.c'), 'dependencies': [model_dep]},
  'sched_spread': {'sources': files('test_spread.c'), 'dependencies': [model_dep]},
  'sched_journal': {'sources': files('test_journal.c'), 'dependencies': [mechanism_dep, tree_dep]},
}
