#include <string>
#include <vector>

#include "series.cuh"

int main(int argc, char** argv) {
  const std::string test = argc > 1 ? argv[1] : "";
  const Series samples = std::vector<int>{0, 4, 12};
  if (test == "total") return total(samples) != 16;
  if (test == "stretch") return total(stretch(samples, 2)) != 0 + 2 + 4 + 8 + 12;
  return 2;
}
