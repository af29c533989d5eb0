// Inserts each scan from standard input into an OctoMap, and prints the seconds that it took.
// A scan is its point count as an int32, the scanner's x, y and z, and then the points, all as floats in world.
#include <octomap/octomap.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int, char** arguments) {
  octomap::OcTree tree(std::atof(arguments[1]));
  const double range_m = std::atof(arguments[2]);
  std::int32_t count;
  while (std::fread(&count, sizeof count, 1, stdin) == 1) {
    std::vector<float> xyz(3 * (count + 1));
    if (std::fread(xyz.data(), sizeof(float), xyz.size(), stdin) != xyz.size()) return 1;
    octomap::Pointcloud cloud;
    for (std::size_t i = 3; i < xyz.size(); i += 3) cloud.push_back(xyz[i], xyz[i + 1], xyz[i + 2]);

    const auto start = std::chrono::steady_clock::now();
    // Its fastest mode: one ray for each voxel that holds points, and no update of the inner nodes.
    tree.insertPointCloud(cloud, {xyz[0], xyz[1], xyz[2]}, range_m, true, true);
    std::printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    std::fflush(stdout);
  }
}
