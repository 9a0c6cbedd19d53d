"""Unpack the pinned conda-forge packages that the build uses: fetch.py headers|gtest FOLDER"""

import asyncio
import sys
from pathlib import Path

from rattler import Gateway, Subdir
from rattler.networking import Client
from rattler.package_streaming import download_and_extract

# Only headers are read, so the linux-64 packages serve every platform.
HEADERS = {
    "onnxruntime-cpp ==1.24.2 hc421db2_0_cpu": "b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c",
    "libhwy ==1.4.0 h57c4cff_2": "06ab9eb5db305b29f0f671dced4a43eca4b0c1990351bad963d25341057f74d4",
    "fmt ==12.2.0 h76c4fd7_1": "022af33b6414620813d13c072251e96af68549657fa149fc41fbb4e71d99f115",
    "nlohmann_json ==3.12.0 h54a6638_2": "8f8b554c74b032b3e63a8828fb0ecc7ae4f5c5a6bd0afcf75423d5ff79290cb0",
    "cli11 ==2.7.2 h54a6638_1": "0520c8c4c7746e80ec53972a363e74cfc10914e0026432b32eb2ddf19f7c7ae8",
    "xxhash ==0.8.3 hec8ed23_1": "540cf88e742b381244cbfdd2918cd5ed7523c1b0cc2945f3bb63620095c10e50",
    "opencl-headers ==2025.06.13 h5888daf_0": "2b6ce54174ec19110e1b3c37455f7cd138d0e228a75727a9bba443427da30a36",
}
# The newest GoogleTest that runs on GCC 12's libstdc++. It is linked, so it must be this platform's build, whose digest
# comes from the channel's index.
GTEST = {"gtest ==1.15.2": ""}


async def fetch(pins: dict[str, str], platform: str, folder: Path) -> None:
    gateway = Gateway(cache_dir=folder / "index")
    for spec, digest in pins.items():
        found = await gateway.query(["conda-forge"], [Subdir(platform)], [spec], recursive=False)
        record = next((record for records in found for record in records), None)
        if record is None:
            sys.exit(f"conda-forge has no {spec} for {platform}")
        expected = bytes.fromhex(digest) or record.sha256
        await download_and_extract(Client(), record.url, folder / spec.split()[0], expected)


if __name__ == "__main__":
    pins, platform = {"headers": (HEADERS, "linux-64"), "gtest": (GTEST, str(Subdir.current()))}[sys.argv[1]]
    asyncio.run(fetch(pins, platform, Path(sys.argv[2])))
