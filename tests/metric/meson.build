test_programs += {'metric': {'sources': files('test_metric.c')}}
