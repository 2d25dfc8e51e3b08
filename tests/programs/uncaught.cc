// Dies of an exception. Its arguments are as those of failures.c.
#include <stdexcept>
#include <string>
#include <vector>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

static volatile unsigned sink, rounds;

static APART void work()
{
	for (unsigned i = 0; i < rounds; i++)
		if (i % 3)
			sink = sink + 1;
}

namespace shop
{
struct Basket {
	std::vector<int> prices;

	APART int total(int limit) const
	{
		work();
		if (limit < 0)
			throw std::invalid_argument("no limit"); /* exception, promise */
		return prices.at(limit);                         /* range */
	}

	// NOLINTNEXTLINE(bugprone-exception-escape)
	APART int safe_total() const noexcept
	{
		std::string note(100, 'x');

		return total(-1) + note[sink % 2];
	}
};
} // namespace shop

// NOLINTNEXTLINE(bugprone-exception-escape)
int main(int count, char **arguments)
{
	std::string way = arguments[1];
	shop::Basket basket;

	rounds = count > 2 ? 100000 : 5;
	if (way == "promise")
		return basket.safe_total();
	sink = basket.total(way == "range" ? 3 : -1); /* main */
	return 0;
}
