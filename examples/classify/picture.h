#pragma once

#include <string>
#include <vector>

// The centre of a JPEG, PNG, BMP or PPM file, as the planes [3, height, width] that ImageNet models take.
std::vector<float> LoadPicture(const std::string& path, int height, int width);
