// Loading an image as the input of an ImageNet model.
#pragma once

#include <string>
#include <vector>

// Reads a JPEG, PNG, BMP or PPM file, crops it to its center, and scales it to the normalized planes [3, height, width]
// that ImageNet models take. Throws std::runtime_error if the file cannot be read.
std::vector<float> LoadPicture(const std::string& path, int height, int width);
