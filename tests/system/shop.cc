/* SPDX-License-Identifier: MIT */
/* Spends equal time in functions that perf and cgperf spell differently. Takes a number of rounds.
 */
#include <cstdlib>

#define APART __attribute__((noinline))

static volatile long sink;

static inline void tiny(long n)
{
	for (long i = 0; i < n; i++)
		sink = i;
}

namespace shop
{
struct Cart {
	APART void total() const
	{
		tiny(20001);
	}

	APART void operator()(int n)
	{
		tiny(n + 2);
	}
};

template <class T> APART T pick(T n)
{
	tiny(n + 3);
	return n;
}
} // namespace shop

namespace
{
APART void hidden(long n)
{
	tiny(n + 4);
}
} // namespace

static APART void cloned(int n)
{
	tiny(n + 5);
}

APART void outer()
{
	tiny(20006);
}

int main(int argc, char **argv)
{
	shop::Cart cart;

	for (long rounds = strtol(argv[1], nullptr, 10); rounds > 0; rounds--) {
		cart.total();
		cart(20000 + argc);
		shop::pick(20000 + argc);
		hidden(20000 + argc);
		cloned(20000);
		outer();
	}
}
