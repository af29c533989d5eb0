// Times PCL's voxel filter and Euclidean clustering. It reads a count and that many float32 x, y, z from its
// standard input, and then answers each further byte with the number of clusters and the seconds taken.
#include <pcl/filters/voxel_grid.h>
#include <pcl/point_types.h>
#include <pcl/segmentation/extract_clusters.h>

#include <chrono>
#include <cstdio>

using Cloud = pcl::PointCloud<pcl::PointXYZ>;

int main() {
  std::int32_t count = 0;
  if (std::fread(&count, sizeof count, 1, stdin) != 1) return 1;
  const Cloud::Ptr cloud(new Cloud(count, 1));
  for (auto& point : *cloud) {
    if (std::fread(point.data, sizeof(float), 3, stdin) != 3) return 1;
  }
  while (std::getchar() != EOF) {
    const auto start = std::chrono::steady_clock::now();
    const Cloud::Ptr thinned(new Cloud);
    pcl::VoxelGrid<pcl::PointXYZ> voxels;
    voxels.setInputCloud(cloud);
    voxels.setLeafSize(0.15f, 0.15f, 0.15f);
    voxels.filter(*thinned);

    std::vector<pcl::PointIndices> clusters;
    pcl::EuclideanClusterExtraction<pcl::PointXYZ> extraction;
    extraction.setInputCloud(thinned);
    extraction.setClusterTolerance(0.5);
    extraction.setMinClusterSize(3);
    extraction.extract(clusters);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::printf("%zu %.6f\n", clusters.size(), taken.count());
    std::fflush(stdout);
  }
}
