test_programs += {'machine': {'sources': files('test_machine.c'), 'dependencies': [tree_dep]}}
