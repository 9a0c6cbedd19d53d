// Runs y = Relu(x) + x on a backend, with CPU fallback disabled. It calls ONNX Runtime's C API, which is what Microsoft's
// C# bindings call, so that it needs no package but ours.
//
// Usage: Consumer ONNXRUNTIME_LIBRARY MODEL BACKEND
using System.Runtime.InteropServices;
using Hexbridge.ML.OnnxRuntime.EP.Qnn;

unsafe
{
    var getBase = (delegate* unmanaged<nint*>)NativeLibrary.GetExport(NativeLibrary.Load(args[0]), "OrtGetApiBase");
    nint* api = ((delegate* unmanaged<uint, nint*>)getBase()[0])(26);

    // Each of these functions takes at most eight integers or pointers, and ignores those that it does not declare.
    nint Call(Ort function, params nint[] given)
    {
        nint[] a = [.. given, .. new nint[8 - given.Length]];
        return ((delegate* unmanaged<nint, nint, nint, nint, nint, nint, nint, nint, nint>)api[(int)function])(
            a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
    }
    string Read(Ort function, nint subject) => Marshal.PtrToStringUTF8(Call(function, subject));
    void Check(Ort function, params nint[] given)
    {
        if (Call(function, given) is not 0 and var status) throw new Exception(Read(Ort.GetErrorMessage, status));
    }
    nint Text(string text) => Marshal.StringToCoTaskMemUTF8(text);

    nint env, options, session, memory, input, output = 0, devices, count, values;
    Check(Ort.CreateEnv, 2, Text("consumer"), (nint)(&env));
    Check(Ort.RegisterExecutionProviderLibrary, env, Text("Hexbridge"), Text(HexbridgeEp.GetLibraryPath()));
    Check(Ort.GetEpDevices, env, (nint)(&devices), (nint)(&count));
    nint device = new Span<nint>((void*)devices, (int)count).ToArray().First(one =>
        Read(Ort.EpDevice_EpVendor, one) == HexbridgeEp.Vendor && Read(Ort.EpDevice_EpName, one) == HexbridgeEp.GetEpNames().Single());

    Check(Ort.CreateSessionOptions, (nint)(&options));
    Check(Ort.AddSessionConfigEntry, options, Text("session.disable_cpu_ep_fallback"), Text("1"));
    nint key = Text("backend_type"), value = Text(args[2]);
    Check(Ort.SessionOptionsAppendExecutionProvider_V2, options, env, (nint)(&device), 1, (nint)(&key), (nint)(&value), 1);
    Check(Ort.CreateSession, env, Text(args[1]), options, (nint)(&session));

    float* x = stackalloc float[] { -2, -1, 1, 2 };
    long* shape = stackalloc long[] { 1, 4 };
    Check(Ort.CreateCpuMemoryInfo, 0, 0, (nint)(&memory));
    Check(Ort.CreateTensorWithDataAsOrtValue, memory, (nint)x, 16, (nint)shape, 2, 1, (nint)(&input));
    nint inputName = Text("x"), outputName = Text("y");
    Check(Ort.Run, session, 0, (nint)(&inputName), (nint)(&input), 1, (nint)(&outputName), 1, (nint)(&output));
    Check(Ort.GetTensorMutableData, output, (nint)(&values));
    float[] y = new Span<float>((void*)values, 4).ToArray(), expected = [-2, -1, 2, 4];
    Call(Ort.ReleaseSession, session);

    Console.WriteLine($"{HexbridgeEp.GetLibraryPath()} on {args[2]}: {string.Join(", ", y)}");
    return y.Zip(expected).All(pair => Math.Abs(pair.First - pair.Second) < 0.01) ? 0 : 1;
}

// The places of functions in the struct OrtApi, to which ONNX Runtime only ever appends.
enum Ort
{
    GetErrorMessage = 2,
    CreateEnv = 3,
    CreateSession = 7,
    Run = 9,
    CreateSessionOptions = 10,
    CreateTensorWithDataAsOrtValue = 49,
    GetTensorMutableData = 51,
    CreateCpuMemoryInfo = 69,
    ReleaseSession = 95,
    AddSessionConfigEntry = 130,
    RegisterExecutionProviderLibrary = 301,
    GetEpDevices = 303,
    SessionOptionsAppendExecutionProvider_V2 = 304,
    EpDevice_EpName = 312,
    EpDevice_EpVendor = 313,
}
