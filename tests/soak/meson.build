# For ./dev soak, which is no part of meson test.
executable('soak_client', 'client.c', dependencies: upmu_static_dep)
executable('soak_excess', 'excess.c', dependencies: upmu_static_dep)
