// SPDX-License-Identifier: MIT
// Compiled twice, once with FIRST, so that the inline functions and templates are in two objects.
#include <upmu/app.h>

UPMU_DECLARE_EVENT(hits);

namespace shop
{
#ifdef FIRST
UPMU_DEFINE_EVENT(sales, "Defined in a C++ namespace");
#else
UPMU_DECLARE_EVENT(sales);
#endif

enum class Aisle {
	fruit = 3
};

__attribute__((noinline)) inline void hit()
{
	UPMU_FIRE(hits, 1);
}

template <typename Amount> struct Till {
	__attribute__((noinline)) static void sell(Amount amount)
	{
		UPMU_FIRE_KEY(sales, Aisle::fruit, amount);
	}
};
} // namespace shop

// Each fires 2 hits and 30 sales.
#ifdef FIRST
extern "C" void fire_in_first_object()
#else
extern "C" void fire_in_second_object()
#endif
{
	shop::hit();
	shop::Till<int>::sell(10);
	shop::Till<unsigned char>::sell(20);
	[] { UPMU_FIRE(hits, 1); }();
}
