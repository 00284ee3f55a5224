test_programs += {'base': {'sources': files('test_base.c')}}
