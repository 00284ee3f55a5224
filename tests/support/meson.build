tree_dep = declare_dependency(sources: files('tree.c'))

# Compiled once, and linked whole so that it comes before the library's own os/perf.c.
fake_kernel_dep = declare_dependency(
  link_whole: static_library('fake_kernel',
    'allocations.c',
    'fake/counting.c',
    'fake/machine.c',
    'fake/open.c',
    'fake/pages.c',
    'tree.c',
    include_directories: private_includes,
  ),
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free',
)

# A sanitizer's own page faults would spoil the known counts.
touch = executable('touch', 'touch.c', override_options: ['b_sanitize=none'])

# What a program on the running kernel adds to its entry in test_programs.
on_real_kernel = {'env': {'UPMU_TOUCH': touch.full_path()}, 'depends': [touch]}
on_fake_kernel = {'dependencies': [fake_kernel_dep]}
