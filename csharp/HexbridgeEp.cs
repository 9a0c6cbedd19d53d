using System;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;

namespace Hexbridge.ML.OnnxRuntime.EP.Qnn;

/// <summary>What ONNX Runtime needs in order to register Hexbridge, and to pick its device.</summary>
public static class HexbridgeEp
{
    /// <summary>The vendor of Hexbridge's devices. It tells them from those of Qualcomm's provider, which has the same name.</summary>
    public const string Vendor = "Hexbridge";

    /// <summary>The name by which ONNX Runtime knows the provider.</summary>
    public static string GetEpName() => "QNNExecutionProvider";

    /// <summary>The names of all the providers in the library, of which there is one.</summary>
    public static string[] GetEpNames() => new[] { GetEpName() };

    /// <summary>The library to pass to <c>OrtEnv.RegisterExecutionProviderLibrary</c>.</summary>
    /// <exception cref="PlatformNotSupportedException">The package has no library for this process.</exception>
    /// <exception cref="FileNotFoundException">The library was not deployed with the application.</exception>
    public static string GetLibraryPath()
    {
        string runtime = RuntimeIdentifier();
        string name = runtime.StartsWith("win") ? "onnxruntime_ep_hexbridge.dll" : "libonnxruntime_ep_hexbridge.so";
        // An add-in is not in its host's folder, and an assembly inside a single-file application has no location.
        string assembly = typeof(HexbridgeEp).Assembly.Location;
        string root = assembly == "" ? AppContext.BaseDirectory : Path.GetDirectoryName(assembly);
        // A portable build keeps a folder for each runtime. A build for one runtime puts its files beside the assembly.
        string[] places = { Path.Combine(root, "runtimes", runtime, "native", name), Path.Combine(root, name) };
        return places.FirstOrDefault(File.Exists) ?? throw new FileNotFoundException(
            $"Hexbridge's library is neither {places[0]} nor {places[1]}. Deploy the files of the package's " +
            $"runtimes/{runtime}/native with the application.", name);
    }

    private static string RuntimeIdentifier()
    {
        string system = RuntimeInformation.IsOSPlatform(OSPlatform.Windows) ? "win"
            : RuntimeInformation.IsOSPlatform(OSPlatform.Linux) ? "linux" : null;
        Architecture processor = RuntimeInformation.ProcessArchitecture;
        if (system == null || (processor != Architecture.X64 && processor != Architecture.Arm64))
        {
            throw new PlatformNotSupportedException(
                $"Hexbridge runs on Windows and Linux, on x64 and Arm64. This is {RuntimeInformation.OSDescription}, " +
                $"in a process for {processor}.");
        }
        return $"{system}-{(processor == Architecture.X64 ? "x64" : "arm64")}";
    }
}
