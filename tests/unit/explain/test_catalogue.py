"""Each known failure, in the words of the program that prints it."""

import pytest

from support.logs import explain_text
from tfrefit.explain.catalogue import Failure, catalogue, signs, signs_in

W = "2024-05-01 10:00:00.123456: W tensorflow/core/some_file.cc:64] "
E = "2024-05-01 10:00:00.123456: E tensorflow/core/some_file.cc:64] "
DOWNLOAD = "Error in download: java.io.IOException: Error downloading [https://a.example/x.tgz] to /o/x.tgz: "
ACTION = "ERROR: /w/BUILD:1:1: Executing genrule //:api failed: (Exit 1)"
MESSAGES = {
    "disk-full": [
        "a.cc:1:12: fatal error: error writing to /t/cc1.s: No space left on device",
        "ERROR: I/O error while writing action log: Disk quota exceeded",
        "OSError: [WinError 112] There is not enough space on the disk",
    ],
    "out-of-memory": [
        "LINK : fatal error LNK1102: out of memory",
        "/usr/bin/ld: final link failed: memory exhausted",
        "cc1plus: out of memory",
        "gcc: fatal error: Killed signal terminated program cc1plus",
        "gcc: internal compiler error: Killed (program cc1plus)",
        "clang: error: unable to execute command: Killed",
        "ERROR: /w/BUILD:2:4: Compiling x.cc failed: (Killed): gcc failed: error executing command",
        "nvcc error   : 'cicc' died due to signal 9 (Kill signal)",
        "collect2: fatal error: ld terminated with signal 9 [Killed]",
        "virtual memory exhausted: Cannot allocate memory",
        "cc1plus: out of memory allocating 65536 bytes after a total of 1048576 bytes",
        "LLVM ERROR: out of memory",
        "Catastrophic error: out of memory",
        "x.cc(10): fatal error C1060: compiler is out of heap space",
    ],
    "bazel-out-of-memory": [
        "java.lang.OutOfMemoryError: Java heap space",
        "Server terminated abruptly (error code: 14, error message: 'Socket closed')",
    ],
    "cudnn-version-header": [
        "Could not find any cudnn.h matching version '8.0.4' in any subdirectory:",
        "Cuda Configuration Error: Cannot find line containing '#define CUDNN_MAJOR' in /usr/include/cudnn.h",
    ],
    "inconsistent-toolkit": ["Inconsistent CUDA toolkit path: /usr vs /usr/lib"],
    "cuda-file-missing": [
        "cuda_runtime.h:82:10: fatal error: crt/host_config.h: No such file or directory",
        "sh: 1: cicc: not found",
        "a.h:1:1: fatal error: third_party/nccl/nccl.h: No such file or directory",
        "a.h:1:10: fatal error: 'third_party/gpus/cuda/include/cuda.h' file not found",
        "Could not find any cudnn.h, cudnn_version.h matching version '8' in any subdirectory:",
        "Could not find any cudnn.h matching version '7' in any subdirectory:",
        "Could not find any libcudart.so.11* in any subdirectory:",
        "Cuda Configuration Error: Cannot find cuda library libcublas.so.10.1",
        "Cuda Configuration Error: Cannot find cudnn.h under /usr/lib64",
        "x.h:21:10: fatal error: third_party/gpus/cuda/include/nvtx3/nvToolsExt.h: No such file or directory",
        "No library found under: /usr/local/cuda/lib64/libcudart.so.11.1",
        "Invalid path to CUDA 9.0 toolkit. /usr/local/cuda/lib64/libcudart.so.9.0 cannot be found",
        "x.cc:3:10: fatal error: third_party/gpus/cuda/include/cusparse.h: No such file or directory",
    ],
    "bazel-version": [
        "Please downgrade your bazel installation to version 0.26.1 or lower to build TensorFlow!",
        "ERROR: The project you're trying to build requires Bazel 6.1.0 (specified in /w/.bazelversion)",
        "Current Bazel version is 0.4.5, expected at least 0.5.4",
    ],
    "bazel-install-corrupt": ["FATAL: corrupt installation: file '/b/A-server.jar' is missing or modified."],
    "tensorrt-missing": [
        "a.h:1:10: fatal error: third_party/tensorrt/NvInfer.h: No such file or directory",
        "No library found under: /opt/trt/lib/libnvinfer.so.8",
        "Could not find any libnvinfer.so.8 in any subdirectory:",
    ],
    "tensorflow-not-installed": ["ModuleNotFoundError: No module named 'tensorflow'"],
    "python-package-missing": [
        "a.cc:1:1: fatal error: numpy/arrayobject.h: No such file or directory",
        "ImportError: No module named builtins2",
        "ModuleNotFoundError: No module named 'keras_preprocessing'",
        "ImportError: No module named numpy",
        "Problem getting numpy include path.",
        "error: invalid command 'bdist_wheel'",
    ],
    "python-not-on-path": ["/usr/bin/env: 'python': No such file or directory"],
    "msvc-not-found": [
        "Auto-Configuration Error: Couldn't find undname.exe under C:\\VS\\VC",
        "ERROR: C:/w/BUILD:1:1: Compiling a.cc failed: (Exit 1): vc_installation_error_x64.bat failed: "
        "error executing command",
        "Auto-Configuration Error: C:\\VS\\VC\\VCVARSALL.BAT doesn't exist, please check your VC++ "
        "installation",
        "Cuda Configuration Error: Visual C++ build tools not found on your machine.",
        "Bazel couldn't find a valid Visual C++ build tools installation on your machine.",
        "nvcc fatal   : Cannot find compiler 'cl.exe' in PATH",
    ],
    "checksum-mismatch": [
        DOWNLOAD + f"Checksum was {'a' * 64} but wanted {'b' * 64}",
        "ERROR: Downloaded file at /o/x.tgz has SHA-256 of ab, does not match expected SHA-256 (cd)",
    ],
    "certificate": [
        DOWNLOAD + "PKIX path building failed",
        DOWNLOAD + "unable to find valid certification path to requested target",
        "ssl.SSLCertVerificationError: [SSL: CERTIFICATE_VERIFY_FAILED]",
        DOWNLOAD + "the trustAnchors parameter must be non-empty",
    ],
    "proxy": [
        DOWNLOAD + "Unable to tunnel through proxy.",
        DOWNLOAD + "GET returned 407 Proxy Authentication Required",
        DOWNLOAD + "Proxy address proxy:80 is not a valid URL",
        "ERROR: Could not install packages: ProxyError('Cannot connect to proxy.')",
    ],
    "clone-failed": [
        "fatal: unable to access 'http://127.0.0.1:1/a.git/': Failed to connect to 127.0.0.1 port 1",
        "fatal: repository 'http://127.0.0.1:8000/a.git/' not found",
        "fatal: unable to connect to 127.0.0.1:",
    ],
    "local-repository-missing": [
        "ERROR: no such package '@a//': Expected directory at /w/a but it does not exist.",
        "ERROR: no such package '@a//': /o/external/a must be an existing directory",
        "ERROR: no such package '@a//': The repository's path is \"../a\" but this directory does not exist.",
    ],
    "dependency-lacks-file": [
        "ERROR: /o/external/curl/BUILD:3:11: Compiling a.c failed: missing input file '@@curl//:b.h'",
        "ERROR: missing input file '@zlib//:zutil.h'",
    ],
    "trees-pip": ["Error in fail: whl_library pypi_numpy failed: (1)"],
    "url-gone": [DOWNLOAD + "All mirrors are down: [GET returned 404 Not Found]"],
    "network": [
        "ERROR: no such package '@a//': java.io.IOException: thread interrupted",
        "Error downloading [https://a.example/x.tgz] to /o/x.tgz: Premature EOF",
        DOWNLOAD + "Unknown host: a.example",
        DOWNLOAD + "All mirrors are down: []",
    ],
    "host-compiler-too-new": [
        'yvals_core.h(888): error: static assertion failed with "error STL1002: Unexpected compiler '
        'version, expected CUDA 12.4 or newer."',
        "nvcc fatal   : The version ('80000') of the host compiler ('Apple clang') is not supported",
        "host_config.h:143:2: error: #error -- unsupported GNU version! gcc versions later than 12 are not",
        "host_config.h(164): fatal error C1189: #error:  -- unsupported Microsoft Visual Studio version!",
    ],
    "unsupported-architecture": [
        "nvcc fatal   : Unsupported gpu architecture 'compute_120'",
        "clang: error: unsupported CUDA gpu architecture: sm_120",
        "nvcc fatal   : Value 'sm_35' is not defined for option 'gpu-architecture'",
        "Cuda Configuration Error: Invalid compute capability: sm_120",
    ],
    "cuda-too-old": [
        "a.h:1:10: fatal error: third_party/gpus/cuda/include/cuda_fp8.h: No such file or directory",
        "nvcc fatal   : Value 'c++17' is not defined for option 'std'",
    ],
    "undeclared-inclusion": [
        "ERROR: /w/BUILD:4:11: Compiling a.cc failed: undeclared inclusion(s) in rule '//:a':",
        "ERROR: /w/BUILD:4:11: Compiling a.cc failed: absolute path inclusion(s) found in rule '//:a':",
    ],
    "removed-api": [
        "cudnn_8_0.inc:9:1: error: \u2018cudnnAlgorithmPerformance_t\u2019 has not been declared",
        'k.cu.cc(12): error: identifier "cusparseScsrgemm" is undefined',
        "cuda_dnn.cc(70): error C2065: 'CUDNN_CONVOLUTION_FWD_NO_WORKSPACE': undeclared identifier",
        "x.cc:1:1: error: unknown type name 'cudnnPersistentRNNPlan_t'",
        "t.cu(1): error: texture is not a template",
        "x.o: undefined reference to `cudnnSetRNNDescriptor_v6'",
    ],
    "changed-api": [
        "x.inc:528:39: error: conflicting declaration of C function 'cudaError_t cudaStreamGetCaptureInfo()'"
    ],
    "cub-changed": [
        'gpu_prim.h(48): error: no instance of overloaded function "cub::ThreadLoadVolatilePointer" matches',
        'op.cu.cc(413): error: namespace "cub" has no member "ConstantInputIterator"',
        '/x/include/cub/agent/agent_select_if.cuh(602): error: no operator "+" matches these operands',
    ],
    "missing-include": [
        "a.h:4:1: error: unknown type name 'uint8_t'",
        "a.h:4:1: error: 'uint32_t' is not a member of 'std'",
        "graphcycles.cc:451:26: error: 'numeric_limits' is not a member of 'std'",
        "x.h:4:1: error: 'uint64_t' does not name a type",
    ],
    "path-too-long": [
        "error:  cannot create "
        "./bazel-bin/tensorflow/tools/pip_package/simple_console_for_window_unzip/runfiles/a.cuh",
        "x.cc : fatal error C1083: Cannot open compiler generated file: '': Invalid argument",
        "c1xx: fatal error C1081: 'C:\\a\\b.pdb': file name too long",
        "ERROR: CreateProcessW(cl.exe): command is longer than CreateProcessW's limit (32768 characters)",
        "The command line is too long.",
        "FileNotFoundError: [WinError 206] The filename or extension is too long",
    ],
    "tool-runtime-too-old": [
        "relocation error: symbol _ZNSt1a, version GLIBCXX_3.4.21 not defined in file libstdc++.so.6",
        "protoc: /lib64/libstdc++.so.6: version `GLIBCXX_3.4.29' not found (required by protoc)",
        "/lib64/libstdc++.so.6: version `CXXABI_1.3.9' not found (required by /b/install/1/process-wrapper)",
    ],
    "tool-needs-newer-glibc": ["clang: /lib64/libc.so.6: version `GLIBC_2.27' not found (required by clang)"],
    "tool-library-missing": [
        "ImportError: libcuda.so.1: cannot open shared object file: No such file or directory",
        "bin/clang: error while loading shared libraries: libtinfo.so.5: cannot open shared object file",
        "dyld: Library not loaded: @rpath/libcudart.9.2.dylib",
        "cc1plus: error while loading shared libraries: libmpfr.so.6: cannot open shared object file",
    ],
    "tool-illegal-instruction": ["/bin/bash: line 1: 77 Illegal instruction (core dumped) gen_ops"],
    "patchelf-missing": [
        "build_pip_package: line 254: patchelf: command not found",
        "FileNotFoundError: [Errno 2] No such file or directory: 'patchelf'",
    ],
    "source-directory": [
        "ImportError: Could not import tensorflow. Do not import tensorflow from its source directory;",
        "ImportError: cannot import name 'build_info' from 'tensorflow.python.platform'",
    ],
    "zlibwapi-missing": [
        "Could not locate zlibwapi.dll. Please make sure it is in your library path!",
        "Could not load library cudnn_cnn_infer64_8.dll. Error code 126",
    ],
    "msvc-runtime-missing": ["ImportError: Could not find the DLL(s) 'msvcp140.dll or msvcp140_1.dll'."],
    "driver-link-missing": [
        "Could not load library libcudnn_ops_infer.so.8. Error: libcuda.so: cannot open shared object file"
    ],
    "executable-stack": [
        "OSError: libtensorflow_framework.so.2: cannot enable executable stack as shared object requires"
    ],
    "library-missing": [
        "ImportError: libcuda.so.1: cannot open shared object file: No such file or directory",
        "ImportError: Could not find 'nvcuda.dll'. TensorFlow requires that this DLL be installed",
        "W dso_loader.cc:64] Could not load dynamic library 'libcuda.so.1'; dlerror: none",
        "libcudart.so.11.0: cannot open shared object file: No such file or directory",
        "cudnn64_8.dll not found",
        "Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9}",
        "ImportError: libGL.so.1: cannot open shared object file: No such file or directory",
        "ImportError: libcublas.so.9.0: cannot open shared object file: No such file or directory",
        "ImportError: Could not find 'cudnn64_7.dll'. TensorFlow requires that this DLL be installed",
        "Could not load library libcudnn_cnn_infer.so.8. Error: bad",
        W + "Could not load dynamic library 'cudart64_110.dll'; dlerror: cudart64_110.dll not found",
        "I tensorflow/dso_loader.cc:126] Couldn't open CUDA library libcudnn.so.5. LD_LIBRARY_PATH:",
        "W0000 00:00:1730000000.123456    4242 gpu_device.cc:2344] Cannot dlopen some GPU libraries.",
    ],
    "illegal-instruction": [
        "Illegal instruction (core dumped)",
        "zsh: illegal hardware instruction  python",
        "The TensorFlow library was compiled to use AVX instructions, but these aren't available on your"
        " machine.",
        "Process finished with exit code 132 (interrupted by signal 4: SIGILL)",
        "Process finished with exit code -1073741795 (0xC000001D)",
        "ImportError: DLL load failed with error code -1073741795",
    ],
    "dll-initialisation": [
        "OSError: [WinError 1114] A DLL initialization routine failed. Error loading tensorflow.dll",
        "ImportError: DLL load failed: A dynamic link library (DLL) initialization routine failed.",
    ],
    "dll-load-failed": ["ImportError: DLL load failed: Das angegebene Modul wurde nicht gefunden."],
    "glibcxx-too-old": ["ImportError: /c/libstdc++.so.6: version `CXXABI_1.3.13' not found (required by x)"],
    "glibc-too-old": ["ImportError: /lib64/libm.so.6: version `GLIBC_2.27' not found (required by x)"],
    "numpy-generation": [
        "AttributeError: 'builtin_function_or_method' object has no attribute '_tf_api_names'",
        "SystemError: initialization of _pywrap_checkpoint_reader raised unreported exception",
        "TypeError: Unable to convert function return value to a Python type! The signature was",
        "TypeError: Unable to convert function return value to a Python type! The signature was () -> handle",
        "A module that was compiled using NumPy 1.x cannot be run in",
        "AttributeError: _ARRAY_API not found",
        "ImportError: numpy.core.umath failed to import",
        "ValueError: numpy.dtype size changed, may indicate binary incompatibility.",
        "RuntimeError: module compiled against API version 0xe but this version of numpy is 0xd",
        "AttributeError: module 'numpy' has no attribute 'object'.",
        "AttributeError: `np.complex_` was removed in the NumPy 2.0 release.",
    ],
    "protobuf-generation": [
        "AttributeError: 'google._upb._message.FieldDescriptor' object has no attribute 'is_repeated'",
        "ImportError: cannot import name 'service' from 'google.protobuf'",
        "AttributeError: module 'google.protobuf.message_factory' has no attribute 'GetMessageClass'",
        "AttributeError: module 'google.protobuf.descriptor' has no attribute '_internal_create_key'",
        "TypeError: Descriptors cannot not be created directly.",
        "ImportError: cannot import name 'builder' from 'google.protobuf.internal'",
        "TypeError: __init__() got an unexpected keyword argument 'serialized_options'",
        "google.protobuf.runtime_version.VersionError: Detected incompatible Protobuf Gencode/Runtime",
    ],
    "protobuf-too-new": [
        "TypeError: MessageToJson() got an unexpected keyword argument 'including_default_value_fields'",
        "AttributeError: 'SymbolDatabase' object has no attribute 'GetPrototype'",
    ],
    "tensorflow-1-contrib": [
        "ModuleNotFoundError: No module named 'tensorflow.contrib.slim'",
        "AttributeError: module 'tensorflow.compat.v1' has no attribute 'contrib'",
    ],
    "tensorflow-1-code": [
        "AttributeError: 'module' object has no attribute 'Session'",
        "RuntimeError: The Session graph is empty.",
        "AttributeError: module 'tensorflow' has no attribute 'Session'",
        "AttributeError: module 'tensorflow._api.v2.train' has no attribute 'AdamOptimizer'",
        "RuntimeError: tf.placeholder() is not compatible with eager execution.",
    ],
    "wrong-platform": ["ERROR: x-1-cp37-cp37m-win_amd64.whl is not a supported wheel on this platform."],
    "no-kernel-image": [
        "InternalError: Status: device kernel image is invalid",
        "InternalError: no kernel image is available for execution on the device",
        E + "failed to load in-memory CUBIN: CUDA_ERROR_NO_BINARY_FOR_GPU",
        "RuntimeError: cudaErrorNoKernelImageForDevice",
        W + "Ignoring visible gpu device (device: 0) with Cuda compute capability 3.0. The minimum required"
        " Cuda capability is 3.5.",
    ],
    "ptx-rejected": [
        W + "'cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_INVALID_PTX'\n"
        "InternalError: 'cuLaunchKernel(function)' failed with 'CUDA_ERROR_INVALID_HANDLE' [Op:Mul]"
    ],
    "cublas-too-old-for-gpu": [
        "E tensorflow/stream_executor/cuda/cuda_blas.cc:652] failed to run cuBLAS routine cublasSgemm_v2:"
        " CUBLAS_STATUS_EXECUTION_FAILED\nInternalError: Blas SGEMM launch failed : m=64, n=8, k=8"
    ],
    "ptx-compile": [
        W + "TensorFlow was not built with CUDA kernel binaries compatible with compute capability 12.0."
    ],
    "driver-too-old": [
        "F a.cc:1] could not find cuDevicePrimaryCtxSetFlags in libcuda DSO",
        "InternalError: Status: CUDA driver version is insufficient for CUDA runtime version",
        "RuntimeError: cudaErrorInsufficientDriver",
        "InternalError: the provided PTX was compiled with an unsupported toolchain.",
        E + "failed to load PTX text as a module: CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
    ],
    "driver-mismatch": [
        "Failed to initialize NVML: Driver/library version mismatch",
        E + "kernel version 535.104.5 does not match DSO version 535.129.3 -- cannot find working devices",
        E + "failed call to cuInit: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
        "InternalError: system has unsupported display driver / cuda driver combination",
        "InternalError: forward compatibility was attempted on non supported HW",
    ],
    "no-device": [
        W + "kernel driver does not appear to be running on this host (a)",
        E + "failed call to cuInit: CUDA_ERROR_NO_DEVICE",
        "no CUDA-capable device is detected",
    ],
    "cudnn-too-old": [
        E + "Loaded runtime CuDNN library: 7.1.4 but source was compiled with: 7.6.0.  CuDNN library needs",
        E
        + "Loaded runtime CuDNN library: 7102 (compatibility version 7100) but source was compiled with 7004",
    ],
    "libdevice-missing": [
        W + "Can't find libdevice directory ${CUDA_DIR}/nvvm/libdevice.",
        "libdevice not found at ./libdevice.10.bc",
        W + "libdevice not found at ./libdevice.10.bc\nUnknownError: JIT compilation failed.",
    ],
    "ptxas-missing": [
        "NotFoundError: ./bin/ptxas not found",
        W + "Couldn't invoke ptxas.exe --version",
        W + "Couldn't get ptxas version string",
        "InternalError: Failed to launch ptxas",
        "NotFoundError: Couldn't find a suitable version of ptxas.",
        "UnavailableError: No PTX compilation provider is available.",
    ],
    "gpu-out-of-memory": [
        "OOM when allocating tensor with shape[8] failed",
        "ResourceExhaustedError: failed to allocate memory [Op:AddV2]",
        "cudaSetDevice() on GPU:0 failed. Status: out of memory",
        "InternalError: Dst tensor is not initialized.",
        "ResourceExhaustedError: Out of memory while trying to allocate 1024 bytes.",
        "InternalError: failed to retain context: CUDA_ERROR_OUT_OF_MEMORY",
        "ResourceExhaustedError: OOM when allocating tensor with shape[1,2]",
        E + "Could not create cudnn handle: CUDNN_STATUS_ALLOC_FAILED",
        E + "failed to create cublas handle: CUBLAS_STATUS_ALLOC_FAILED",
    ],
    "compiler-not-found": [
        "Invalid CLANG_COMPILER_PATH setting was provided 10 times in a row.",
        "Auto-Configuration Error: Cannot find gcc or CC (clang); either correct your path",
        "Cannot find clang-17, either correct your path or set CC",
        "Cuda Configuration Error: Cannot find clang",
    ],
    "bazel-option-unknown": [
        "ERROR: Config value 'cuda_wheel' is not defined in any .rc file",
        "ERROR: --experimental_x :: Unrecognized option: --experimental_x",
        "FATAL: Unknown startup option: '--windows_enable_symlinks'.",
    ],
    "bazel-ignores-workspace": ["ERROR: No repository visible as '@local_xla' from main repository."],
    "hermetic-python-as-root": [
        "Error in fail: The current user is root, please run as non-root when using the hermetic Python"
    ],
    "bash-not-found": [
        "Configuration Error: Cannot find bash in PATH, please make sure bash is installed",
        "Error in fail: BAZEL_SH environment variable is not set",
        "Windows Subsystem for Linux has no installed distributions.",
    ],
    "symlinks-forbidden": [
        "OSError: symbolic link privilege not held",
        "ERROR: CreateSymbolicLinkW failed (permission denied)",
        "OSError: [WinError 1314] A required privilege is not held by the client",
    ],
    "clang-options-to-gcc": [
        "gcc: error: unrecognized command-line option '-Qunused-arguments'",
        "cc1: error: '-Wno-error=c23-extensions': no option '-Wc23-extensions'",
    ],
    "linker-missing": [
        "clang: error: invalid linker name in argument '-fuse-ld=lld'",
        "collect2: fatal error: cannot find 'ld'",
    ],
    "standard-library-missing": [
        "a.cc:1:10: fatal error: cstddef: No such file or directory",
        "a.h:1:10: fatal error: 'cstddef' file not found",
        "ld.lld: error: unable to find library -lstdc++",
        "gcc: fatal error: cannot execute 'cc1plus': execvp: No such file or directory",
    ],
    "python-headers-missing": [
        "a.h:1:10: fatal error: Python.h: No such file or directory",
        "a.h(1): fatal error C1083: Cannot open include file: 'Python.h'",
    ],
    "assembler-too-old": [
        "/t/cc.s:9: Error: no such instruction: `vpdpbssd %ymm1,%ymm2,%ymm3'",
        "Error: unknown architectural extension `i8mm'",
    ],
    "glibc-too-new-for-cuda": [
        "crt/math_functions.h:9:1: error: declaration of 'double sinpi(double)' has a different "
        "exception specifier",
        'm.h(79): error: exception specification is incompatible with that of previous function "sinpi"',
    ],
    "host-headers-too-new": [
        "/usr/lib/gcc/x86_64-linux-gnu/13/include/amxtileintrin.h(42): error: expected an expression",
        "/usr/include/c++/14/type_traits(1610): error: type name is not allowed",
        "/usr/include/c++/11/bits/std_function.h:435:145: error: parameter packs not expanded with '...':",
        'stdlib.h(141): error: identifier "_Float32" is undefined',
    ],
    "binary-too-large": [
        "LINK : fatal error LNK1189: library limit of 65535 objects exceeded",
        "a.o:(.text+0x3): relocation truncated to fit: R_X86_64_PC32 against `.bss'",
        "ld.lld: error: a.o: relocation R_X86_64_PC32 out of range: 2147483650",
        "a.o: error: relocation overflow: reference to local symbol 4",
        "a.dll : fatal error LNK1248: image size (100000000) exceeds maximum allowable size",
    ],
    "program-missing": [
        "gcc: error trying to exec 'as': execvp: No such file or directory",
        "/bin/bash: line 1: xxd: command not found",
        'process-wrapper-legacy.cc:80: "execvp(/usr/bin/ar, ...)": No such file or directory',
    ],
    "compiler-crash": [
        "nvcc error   : 'cudafe++' died with status 0xC0000005 (ACCESS_VIOLATION)",
        "literal.cc(1136) : fatal error C1001: An internal error has occurred in the compiler.",
        "a.cc:1:1: internal compiler error: in tsubst, at cp/pt.c:1",
        "clang: error: clang frontend command failed with exit code 139",
        "nvcc error   : 'cicc' died due to signal 11 (Invalid memory reference)",
    ],
    "warning-as-error": [
        "a.c:1:1: error: implicit declaration of function 'f' [-Wimplicit-function-declaration]",
        "a.c:1:1: error: unused variable 'x' [-Werror=unused-variable]",
    ],
    "extra-unavailable": [
        "ERROR: Could not find a version that satisfies the requirement nvidia-cudnn-cu12",
        "ERROR: No matching distribution found for nvidia-nccl-cu12==2.19.3",
    ],
    "extra-needs-tensorrt": [
        "ERROR: Could not find a version that satisfies the requirement tensorrt-bindings",
        "ERROR: No matching distribution found for tensorrt-libs==8.6.1",
    ],
    "no-wheel-for-python": [
        "error: Distribution `tensorflow==2.19.0 @ registry` has no wheel for the current platform",
        "Because tensorflow==2.19.0 has no wheels with a matching Python ABI tag",
        "ERROR: Could not find a version that satisfies the requirement tensorflow",
        "ERROR: No matching distribution found for tensorflow==2.15.0",
        "Unable to find installation candidates for tensorflow (2.17.0)",
    ],
    "gpu-package-removed": ['Exception: The "tensorflow-gpu" package has been removed!'],
    "install-path-too-long": [
        "OSError: [Errno 2] No such file or directory: 'C:\\tensorflow\\include\\external\\a.h'",
        "HINT: This system does not have Windows Long Path support enabled.",
        "ERROR: Could not install packages: No such file or directory: 'C:\\\\tensorflow\\\\include\\\\a.h'",
    ],
    "distutils-removed": ["ModuleNotFoundError: No module named 'distutils'"],
    "wrapt-too-new": ["TypeError: this __dict__ descriptor does not support '_DictWrapper' objects"],
    "companion-mismatch": [
        "AttributeError: module 'ml_dtypes' has no attribute 'float8_e3m4'",
        "ValueError: JAX requires ml_dtypes version 0.5 or newer",
        "ImportError: cannot import name 'TypeAliasType' from 'typing_extensions'",
    ],
    "keras-mismatch": [
        "SymbolAlreadyExposedError: Symbol Zeros is already exposed as ().",
        "AttributeError: module 'tensorflow._api.v2.compat.v2.__internal__' has no attribute 'x'",
        "ImportError: cannot import name 'dtensor' from 'tensorflow.compat.v2.experimental'",
        "ModuleNotFoundError: No module named 'tensorflow.compat.v2.experimental.dtensor'",
        "AlreadyExistsError: Another metric with the same name already exists.",
    ],
    "tf-keras-missing": [
        "ValueError: You have tensorflow 2.21.0 and this requires tf-keras package.",
        "ModuleNotFoundError: No module named 'tf_keras'",
        "ImportError: Keras cannot be imported. Check that it is installed.",
        "But you do not have the tf_keras package installed.",
        "ValueError: Your currently installed version of Keras is Keras 3, but this is not yet supported",
    ],
    "keras-3-model": [
        "AttributeError: 'str' object has no attribute 'as_list'",
        "ModuleNotFoundError: No module named 'keras.src.models.functional'",
        "TypeError: Unrecognized keyword argument 'batch_shape'",
        "ValueError: Unknown dtype policy: 'DTypePolicy'.",
        "ValueError: Unrecognized keyword arguments: ['batch_shape']",
        "TypeError: 'Functional': its parent module keras.src.models.functional cannot be imported.",
    ],
    "keras-2-code": [
        "ValueError: Only instances of `keras.Layer` can be added to a Sequential model",
        "TypeError: Could not locate class 'GRU'.",
        "ValueError: Argument `name` must be a string and cannot contain character `/`.",
        "ValueError: decay is deprecated in the new Keras optimizer",
        "ValueError: This optimizer can only be called for the variables it was originally built with.",
        "AttributeError: '_UserObject' object has no attribute 'add_slot'",
        "AttributeError: 'Conv2D' object has no attribute 'output_shape'",
        "AttributeError: 'Sequential' object has no attribute 'output_names'",
        "LLVM ERROR: Failed to infer result type(s).",
        "ValueError: Could not deserialize 'keras.metrics.mse' because it is not a KerasSaveable subclass",
        "ValueError: File format not supported: filepath=m.",
        "ValueError: Could not interpret optimizer identifier: <tensorflow.python.keras.A object>",
        "ValueError: The layer sequential has never been called and thus has no defined output.",
        "AttributeError: 'Mean' object has no attribute 'reset_states'",
        "AttributeError: 'Adam' object has no attribute 'lr'",
        "TypeError: ModelCheckpoint.__init__() got an unexpected keyword argument 'period'",
        "AttributeError: can't set attribute 'kernel'",
        "TypeError: Trainer.fit() got an unexpected keyword argument 'workers'",
        "TypeError: Layer.add_weight() got multiple values for argument 'shape'",
        "AttributeError: 'Sequential' object has no attribute 'fit_generator'",
        "ValueError: Only input tensors may be passed as positional arguments.",
        "ValueError: Unknown layer: 'TFOpLambda'.",
        "ValueError: Invalid value for argument `reduction`. Received: reduction=auto",
        "Data of type <class 'keras.src.backend.common.keras_tensor.KerasTensor'> is not allowed",
        "ValueError: `to_quantize` can only either be a keras Sequential or Functional model.",
        "ImportError: `keras.optimizers.legacy` is not supported in Keras 3.",
        "ValueError: File format not supported: filepath=m. Keras 3 only supports V3 `.keras` files",
        "ValueError: A KerasTensor cannot be used as input to a TensorFlow function.",
        "TypeError: Only instances of `keras.Layer` can be added to a Sequential model. Received: <tf_keras",
        "ValueError: The filename must end in `.weights.h5`.",
        "ValueError: Invalid filepath extension for saving.",
        "ValueError: Unrecognized keyword arguments passed to LSTM: {'time_major': False}",
        "ValueError: Argument(s) not recognized: {'lr': 0.1}",
        "ValueError: Could not interpret optimizer identifier: <keras.src.optimizers.adam.Adam object>",
        "TypeError: 'Functional': its parent module keras.src.engine.functional cannot be imported.",
        "TypeError: Could not locate function 'mse'.",
        "ModuleNotFoundError: No module named 'keras.src.engine'",
        "AttributeError: module 'keras._tf_keras.keras' has no attribute '__internal__'",
    ],
    "keras-name-moved": [
        "ModuleNotFoundError: No module named 'tensorflow.keras'",
        "ModuleNotFoundError: No module named 'keras.layers.core'",
        "ImportError: cannot import name 'ops' from 'keras' (/e/keras/__init__.py)",
        "AttributeError: module 'keras.backend' has no attribute 'sum'",
    ],
    "estimator-removed": [
        "AttributeError: module 'tensorflow' has no attribute 'estimator'",
        "ImportError: cannot import name 'estimator' from 'tensorflow.compat.v1'",
        "ModuleNotFoundError: No module named 'tensorflow_estimator'",
    ],
    "extension-mismatch": [
        'F a.cc:1] platform is already registered with name: "METAL"',
        "NotFoundError: /e/_my_ops.so: undefined symbol: _ZN10tensorflow8OpKernel11TraceStringEv",
        "NotFoundError: dlopen(/e/libmetal_plugin.dylib, 0x0006): Symbol not found: __ZN3tsl",
    ],
    "nvidia-libraries-mixed": [
        "ImportError: /e/libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1",
        "OSError: /e/libcublas.so.11: symbol cublasLtGetStatusString version libcublasLt.so.11 not defined",
    ],
    "install-damaged": [
        "ModuleNotFoundError: No module named 'tensorflow_core.core'",
        "ModuleNotFoundError: No module named 'tensorflow.python'",
        "AttributeError: module 'tensorflow' has no attribute '__version__'",
    ],
    "wrong-processor": [
        "ImportError: a.so (mach-o file, but is an incompatible architecture (have 'x86_64', need 'arm64'))",
        "OSError: [WinError 193] %1 is not a valid Win32 application",
    ],
    "static-tls": ["ImportError: /lib/libgomp.so.1: cannot allocate memory in static TLS block"],
    "mutex-crash": [
        "[mutex.cc : 452] RAW: Lock blocking 0x6000",
        "mutex lock failed: Invalid argument",
        "libc++abi: terminating due to std::__1::system_error: mutex lock failed: Invalid argument",
    ],
    "driver-missing": [
        E + "failed call to cuInit: UNKNOWN ERROR (303)",
        E + "failed call to cuInit: CUDA_ERROR_STUB_LIBRARY",
    ],
    "driver-stuck": [E + "failed call to cuInit: INTERNAL: CUDA error: CUDA_ERROR_UNKNOWN: unknown error"],
    "ptxas-unfit": [
        "F nvptx_compiler.cc:619] INTERNAL: ptxas 12.3.103 has a bug that we think can affect XLA.",
        "W nvptx_compiler.cc:1] ptxas 12.3.103 has a bug that we think can affect XLA.",
        "InternalError: ptxas fatal   : Value 'sm_86' is not defined for option 'gpu-name'",
        "InternalError: nvlink fatal : Input file 'a.cubin' newer than toolkit (124 vs 120)",
        E + "Error: ptxas 12.3.103 has a bug that we think can affect XLA.",
        "InternalError: ptxas a.ptx, line 5; fatal : Unsupported .version 8.3; current version is '7.8'",
        W + "Falling back to the CUDA driver for PTX compilation; ptxas does not support CC 8.9",
        "UnimplementedError: /usr/bin/ptxas ptxas too old.",
    ],
    "cudnn-cannot-start": [
        "UnimplementedError: DNN library is not found.",
        "UnknownError: Fail to find the dnn implementation.",
        "NotFoundError: No algorithm worked!",
        E + "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR",
        "FailedPreconditionError: DNN library initialization failed.",
        "InvalidArgumentError: No DNN in stream executor.",
        "UnknownError: This is probably because cuDNN failed to initialize",
    ],
    "cuda-not-found": [W + "Could not find cuda drivers on your machine, GPU will not be used."],
    "harmless-messages": [
        "WARNING: All log messages before absl::InitializeLog() is called are written to STDERR",
        "I a.cc:1] Your CPU supports instructions that this TensorFlow binary was not compiled to use",
        "W a.cc:1] Could not load dynamic library 'libnvinfer.so.7'",
        "WARNING:tensorflow:The name tf.a is deprecated. Please use tf.compat.v1.a instead.",
        "UserWarning: Protobuf gencode version 5.28.3 is exactly one major version older than 6.31.1",
        E + "Unable to register cuFFT factory: Attempting to register factory for plugin cuFFT",
        W + "computation placer already registered.",
        W + "TF-TRT Warning: Could not find TensorRT",
        E + "could not open file to read NUMA node: /sys/bus/pci/devices/0/numa_node",
        W + "oneDNN custom operations are on.",
        W + "This TensorFlow binary is optimized to use available CPU instructions",
        "'+ptx85' is not a recognized feature for this target (ignoring feature)",
        W + "Skipping the delay kernel, measurement accuracy will be reduced",
        W + "Local rendezvous is aborting with status: OUT_OF_RANGE: End of sequence",
    ],
    "onednn-with-openmp": ["a.cc:1:1: error: no matching function for call to 'MakeOneDnnStream'"],
    "requirements-conflict": [
        "ERROR: Cannot install tensorflow==2.18.0 and numpy==2.1.0",
        "so tensorflow (2.15.0) is incompatible with mine (1.0).",
        "ERROR: Cannot install a==1 and tensorflow==2.15.0 because these have conflicting dependencies.",
        "tensorflow 2.17.0 requires numpy<2, but you have numpy 2.1.0 which is incompatible.",
        "mine 1.0 requires tensorflow<2.16, but you have tensorflow 2.18.0 which is incompatible.",
    ],
    "tensorflow-too-old": [
        "ImportError: Keras requires TensorFlow 2.2 or higher.",
        "ModuleNotFoundError: No module named 'tensorflow.compat.v1'",
    ],
    "h5py-too-new": ["AttributeError: 'str' object has no attribute 'decode'"],
    "awkward-path": [
        "'C:/Program' is not recognized as an internal or external command,",
        "sh: line 1: Work/env/bin/python3: No such file or directory",
    ],
    "bazel-too-new": [
        "ERROR: /w/a.bzl:1:1: name 'DATA_CFG' is not defined",
        "ERROR: The `set` constructor for depsets is deprecated and will be removed.",
        "ERROR: The native http_archive rule is deprecated.",
        "ERROR: /w/WORKSPACE:3:1: name 'http_archive' is not defined",
        "ERROR: builtin variable 'REPOSITORY_NAME' is referenced before assignment.",
        "ERROR: Use --incompatible_no_x=false to temporarily disable this check.",
    ],
    "outside-the-tree": [
        "Could not find bazel-bin. Did you run from the root of the build tree?",
        "ERROR: The 'build' command is only supported from within a workspace",
    ],
    "xcode-missing": ["ERROR: Xcode version must be specified to use an Apple CROSSTOOL."],
    "cuda-rules-mixed": [
        "ERROR: no such target '@local_config_cuda//cuda:cuda_runtime': target not declared"
    ],
    "python-is-a-stub": ["Python was not found; run without arguments to install from the Microsoft Store"],
    "patch-does-not-apply": [
        "Error in patch: Error applying patch /w/third_party/a.patch: Expecting more chunk line"
    ],
    "system-library-headers": ["a.h:3:1: fatal error: json/json.h: No such file or directory"],
    "module-maps-undeclared": ["  'bazel-out/k8-opt/bin/external/llvm_zlib/zlib.cppmap'"],
    "layering-check": ["a.cc:1:1: error: module //a:b does not depend on a module exporting 'c.h'"],
    "cxx-standard-too-old": [
        "a.h(5): error C2039: 'optional': is not a member of 'std'",
        'a.h:7:2: error: #error "C++ versions less than C++14 are not supported."',
        "a.h:1:1: error: 'optional' in namespace 'std' does not name a template type",
    ],
    "clang-too-old-for-cuda": [
        "/c/__clang_cuda_runtime_wrapper.h:388:10: fatal error: 'texture_fetch_functions.h' file not found",
        "shared_ptr_base.h:196:22: error: use of undeclared identifier 'noinline'",
        "type_traits:511:39: error: __float128 is not supported on this target",
    ],
    "cpu-option-unknown": [
        "clang: error: the clang compiler does not support '-march=native'",
        "clang: error: unsupported argument 'armv9-a+sme2' to option '-march='",
        "cc1: error: bad value ('znver4') for '-march=' switch",
        "cc1: error: invalid feature modifier 'i8mm' in '-march=armv8.2-a+i8mm'",
    ],
    "system-library-not-linked": [
        "/usr/bin/ld: a.o: undefined reference to symbol 'acos@@GLIBC_2.2.5'",
        "a.o: undefined reference to `dlopen'",
    ],
    "zlib-and-new-sdk": [
        "/S/usr/include/_stdio.h:318:7: error: expected identifier or '('",
        "pngpriv.h:527:16: fatal error: 'fp.h' file not found",
    ],
    "xcode-linker-fault": ["ld: malformed trie, node past end file 'a.so'"],
    "too-many-files": ["ERROR: /o/a.o (Too many open files)"],
    "program-for-another-processor": ["clang: cannot execute binary file: Exec format error"],
    "colab-without-tensorflow-1": ["ValueError: Tensorflow 1 is unsupported in Colab."],
    "module-removed-from-python": ["ModuleNotFoundError: No module named 'imghdr'"],
    "pkg-resources-missing": ["ModuleNotFoundError: No module named 'pkg_resources'"],
    "protos-registered-twice": [
        "[libprotobuf ERROR descriptor_database.cc:642] File already exists in database: a.proto",
        "TypeError: Couldn't build proto file into descriptor pool: duplicate file name a.proto",
    ],
    "two-openmp-runtimes": ["OMP: Error #15: Initializing libiomp5md.dll, but found it already initialized."],
    "op-not-registered": ["NotFoundError: Op type not registered 'CaseFoldUTF8' in binary running on a."],
    "gpu-set-up-too-late": ["RuntimeError: Physical devices cannot be modified after being initialized"],
    "profiler-forbidden": [E + "cupti failed with error CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"],
    "no-gpu-on-native-windows": [
        "WARNING:tensorflow:TensorFlow GPU support is not available on native Windows for TensorFlow >= 2.11."
    ],
    "tensorflow-name-moved": [
        "ImportError: cannot import name 'module_wrapper'",
        "ImportError: cannot import name 'dtensor_api' from 'tensorflow.python.framework'",
        "ModuleNotFoundError: No module named 'tensorflow.python.training.tracking'",
        "AttributeError: module 'tensorflow.python.framework.ops' has no attribute 'Tensor'",
    ],
    "jit-failed": ["UnknownError: JIT compilation failed. [Op:Pow]"],
    "openmp-missing": ["a.h:1:10: fatal error: 'omp.h' file not found", "/usr/bin/ld: cannot find -lomp"],
    "filesystem-library": [
        "a.o: undefined reference to `std::filesystem::status(path const&)'",
        "a.cc:1:10: fatal error: 'filesystem' file not found",
    ],
    "bazel-too-old-for-macos": ["dyld[7]: missing LC_UUID load command in /o/wrapped_clang"],
    "no-cuda-build-on-windows": ["WARNING: Cannot build with CUDA support on Windows."],
    "shell-took-the-brackets": ["zsh: no matches found: tensorflow[and-cuda]"],
    "extra-too-new": ["WARNING: tensorflow 2.13.1 does not provide the extra 'and-cuda'"],
    "system-python": ["error: externally-managed-environment"],
    "dependency-without-wheel": ["ERROR: Failed building wheel for h5py"],
    "package-too-old-for-python": [
        "ImportError: cannot import name 'Mapping' from 'collections'",
        "AttributeError: module 'pkgutil' has no attribute 'ImpImporter'",
        "ImportError: cannot import name 'formatargspec' from 'inspect'",
    ],
    "gast-mismatch": [
        "WARNING:tensorflow:Entity could not be transformed: module 'gast' has no attribute 'Num'"
    ],
    "numpy-too-new-for-rnn": [
        "NotImplementedError: Cannot convert a symbolic Tensor (lstm/strided_slice:0) to a numpy array."
    ],
    "model-of-another-keras": [
        "ValueError: Layer count mismatch when loading weights from file.",
        "ValueError: Unrecognized keyword arguments passed to RandomFlip: {'value_range': 1}",
        "TypeError: Error when deserializing class 'InputLayer' using config={}.",
        "TypeError: Could not deserialize class 'Functional'",
        "ValueError: Unrecognized keyword arguments: ['optional']",
        "TypeError: ('Keyword argument not understood:', 'groups')",
        "ValueError: Unknown layer: Functional",
        "ValueError: Layer 'dense' expected 2 variables, but received 0 variables during loading.",
        "ValueError: Unrecognized keyword arguments passed to Dense: {'quantization_config': None}",
    ],
    "file-system-missing": ["UnimplementedError: File system scheme 's3' not implemented"],
    "xla-too-old-for-gpu": ["LLVM ERROR: PTX version 8.5 does not support target 'sm_120'."],
    "fabric-manager-missing": ["E a.cc:1] failed call to cuInit: CUDA_ERROR_SYSTEM_NOT_READY"],
    "numpy-too-old": [
        "AttributeError: module 'numpy' has no attribute 'dtypes'",
        "ModuleNotFoundError: No module named 'numpy._core'",
    ],
    "cudnn-has-no-algorithm": [
        "Autotuner could not find any supported configs for HLO:",
        "UnknownError: Failed to determine best cudnn convolution algorithm for:",
        "UnknownError: <unknown cudnn status: 5003>",
    ],
    "cublas-cannot-start": [
        "E a.cc:1] failed to create cublas handle: CUBLAS_STATUS_NOT_INITIALIZED",
        "InternalError: Attempting to perform BLAS operation using StreamExecutor without BLAS support",
        "InternalError: No blas support for stream",
    ],
    "op-needs-nvidia-gpu": [
        "InvalidArgumentError: No OpKernel was registered to support Op 'CudnnRNN' used by a"
    ],
    "metal-without-xla": ["NotFoundError: could not find registered platform with id: 0x1"],
    "lite-runtime-too-old": ["ValueError: Didn't find op for builtin opcode 'FULLY_CONNECTED' version '12'"],
    "model-of-another-python": ["ValueError: bad marshal data (unknown type code)"],
    "keras-missing": [
        "ImportError: cannot import name 'keras' from 'tensorflow' (unknown location)",
        "AttributeError: module 'tensorflow' has no attribute 'keras'",
        "ModuleNotFoundError: No module named 'keras'",
    ],
    "estimator-mismatch": [
        "AttributeError: module 'tensorflow_estimator.python.estimator' has no attribute 'a'",
        "ModuleNotFoundError: No module named 'tensorflow_core.estimator'",
    ],
    "companion-missing": [
        "ModuleNotFoundError: No module named 'tensorflow_hub'",
        "TBNotInstalledError: TensorBoard is not installed, missing implementation for tf.summary.scalar",
    ],
    "dll-blocked": ["ImportError: DLL load failed: An Application Control policy has blocked this file."],
    "python-patch-too-old": ["TypeError: unhashable type: 'list'"],
    "companion-without-wheel": ["ERROR: No matching distribution found for tensorflow-text==2.15.0"],
    "protobuf-of-another-version": [
        "port_def.inc:219:15: error: static assertion failed: Protobuf only supports Abseil version "
        "20230125.3 and newer.",
        "a.pb.h:17:2: error: #error This file was generated by an older version of protoc which is",
        'a.pb.h:14:2: error: "Protobuf C++ gencode is built with an incompatible version of"',
        "a.cc:1:1: error: no matching function for call to 'google::protobuf::io::A::B(int, int)'",
    ],
    "tensorrt-of-another-version": [
        "a.h:1:1: error: overriding 'virtual void nvinfer1::ILogger::log(int) noexcept'"
    ],
    "python-too-new-for-source": [
        "type_caster_base.h:482:26: error: invalid use of incomplete type 'PyFrameObject' {aka 'struct "
        "_frame'}",
        "pyext/pool.cc:1:7: error: assigning to 'char *' from incompatible type 'const char *'",
        "a.cc:1:1: error: cannot convert 'std::nullptr_t' to 'Py_ssize_t' {aka 'long int'} in initialization",
        "pyext/message.cc:9:1: error: invalid conversion from 'const char*' to 'char*'",
    ],
    "enum34-missing": ["AttributeError: 'int' object attribute '__doc__' is read-only"],
    "cuda-not-found-by-linker": [
        "ld.lld: error: unable to find library -lcuda",
        "a.so: undefined reference to `cublasSgemm_v2@libcublas.so.9.0'",
        "/usr/bin/ld: cannot find -l:libcudnn.so.7",
    ],
    "code-for-another-processor": [
        "clang: error: unsupported option '-mavx' for target 'aarch64-unknown-linux-gnu'",
        "gcc: error: unrecognized command line option '-mfpu=neon'",
        "cpuid.c:23:10: fatal error: immintrin.h: No such file or directory",
    ],
    "cuda-header-moved": ["Core:59:34: fatal error: math_functions.hpp: No such file or directory"],
    "tls-handshake": [
        "Error downloading [https://a.example/x.tgz]: All mirrors are down: [Could not generate DH keypair]"
    ],
    "pin-without-mirror": ["Error in fail: tf_http_archive(urls) must have redundant URLs."],
    "bazel-missing": ["Cannot find bazel. Please install bazel.", "bash: bazel: command not found"],
    "java-missing": [
        "ERROR: Could not find a JDK for host execution environment",
        "Couldn't find java at '/j/bin/java'.",
        "FATAL: Could not find system javabase.",
    ],
    "no-toolchain-for-cpu": ["ERROR: No toolchain found for cpu 'aarch64'."],
    "linker-too-old": [
        "/usr/bin/ld: a.o: unrecognized relocation (0x2a) in section `.text'",
        "/usr/bin/ld.gold: --push-state: unknown option",
    ],
    "aws-on-arm": ["a.o: error: undefined reference to 'Aws::FileSystem::CreateTempFilePath()'"],
    "saved-loss-does-not-load": [
        "TypeError: FocalLoss.__init__() got an unexpected keyword argument 'reduction'"
    ],
    "custom-object-unknown": [
        "TypeError: Could not locate class 'Mine'.",
        "ValueError: Unknown layer: 'KerasLayer'.",
    ],
    "not-a-keras-file": [
        "ValueError: File not found. Please ensure the file is an accessible `.keras` zip file."
    ],
    "keras-on-another-backend": ["RuntimeError: Can't call numpy() on Tensor that requires grad."],
    "converter-and-keras-3": ["TypeError: 'NoneType' object is not callable"],
    "bash-warns": [
        "/bin/bash: /c/lib/libtinfo.so.6: no version information available (required by /bin/bash)"
    ],
    "ambiguous-configuration": [
        'ERROR: /w/BUILD:1:1: Illegal ambiguous match on configurable attribute "deps" in @jpeg//:jpeg:'
    ],
    "shell-does-not-run": ["Cuda Configuration Error: Invalid cpu_value:"],
    "zlib-linked-twice": ["ld: error: duplicate symbol: adler32"],
    "realpath-missing": [
        "ERROR: /w/BUILD:1:1: declared output 'tensorflow/libtensorflow_framework.2.dylib' was not created"
    ],
    "windows-sdk-missing": [
        "crtdefs.h(10): fatal error C1083: Cannot open include file: 'corecrt.h': No such file or directory",
        "LINK : fatal error LNK1104: cannot open file 'kernel32.lib'",
        "Setting up VC environment variables failed, WINDOWSSDKDIR is not set by the following command:",
    ],
    "lambda-needs-trust": [
        "ValueError: Requested the deserialization of a `Lambda` layer whose `function` is a Python lambda."
    ],
    "object-file-damaged": ["/bin/ld.gold: error: a.pic.o: file is empty"],
    "too-many-processes": [
        "java.lang.OutOfMemoryError: unable to create native thread: possibly out of memory",
        "gcc: fatal error: cannot execute: vfork: Resource temporarily unavailable",
    ],
    "process-killed": [
        "Killed",
        "run.sh: line 3: 4242 Killed python train.py",
    ],
    "arm-math-header-under-nvcc": [
        '/usr/include/bits/math-vector.h(30): error: identifier "__Float32x4_t" is undefined',
        'error: identifier "__SVFloat32_t" is undefined',
    ],
    "arm-neon-under-nvcc": [
        '/usr/lib/gcc/aarch64-linux-gnu/11/include/arm_neon.h(38): error: identifier "__Int8x8_t" is '
        "undefined",
        'error: identifier "__builtin_neon_vaddq_v" is undefined',
    ],
    "fortify-under-nvcc": [
        'bits/string_fortified.h(29): error: identifier "__builtin_dynamic_object_size" is undefined',
    ],
    "nvidia-index-missing": [
        "ERROR: No matching distribution found for nvidia-tensorflow",
    ],
    "host-out-of-memory": [
        "ResourceExhaustedError: OOM when allocating tensor with shape[9,9] and type float on "
        "/job:localhost/replica:0/task:0/device:CPU:0 by allocator cpu",
    ],
    "built-without-xla": [
        "UnimplementedError: could not find registered compiler for platform CUDA -- was support for "
        "that platform linked in?",
        "W op_kernel.cc:1830] OP_REQUIRES failed: could not find registered compiler for platform CUDA",
    ],
    "triton-after-tensorflow": [
        '  File "/e/lib/python3.13/site-packages/triton/knobs.py", line 15 in <module>',
    ],
    "pywrap-rules-too-early": [
        "Error in fail: tensorflow/core:stream_executor_headers_lib cannot depend on "
        "tensorflow/core:lib. See: x",
    ],
    "hermetic-cuda-unavailable": [
        'Error in fail: cuda_nvcc: The supported platforms are ["linux-x86_64"]. Platform linux-aarch64 '
        "is not supported.",
        "Error in fail: No build template found for cuda_cudart version 13",
    ],
    "local-cuda-layout": [
        "Error in fail: /usr/local/cuda/lib directory doesn't exist!",
        "ERROR: /w/BUILD:1:1: Linking a.so failed: missing input file "
        "'@cuda_cudart//:lib/libcudart_static.a'",
    ],
    "hermetic-compiler-unavailable": [
        "Error in fail: Ensure LLVM 21 support is added prior to use. Supported versions: 18, 20",
    ],
    "cuda-library-misnamed": [
        "None of the libraries match their SONAME: /usr/local/cuda/lib64/libcudnn.so.8",
    ],
    "python-path-wrong": [
        "Error in fail: Failed to find python3 binary",
        "Configuration Error: Cannot find python in PATH, please make sure python is installed",
        "Configuration Error: Invalid python library path: /old/site-packages",
        "Configuration Error: --define PYTHON_BIN_PATH='/old/python' is not executable. Is it the python "
        "binary?",
    ],
    "cuda-config-missing": [
        "Error in fail: No GPU architecture specified. NCCL requires --config=cuda or similar.",
    ],
    "shell-rewrote-the-label": [
        "ERROR: Skipping '/tensorflow/tools/pip_package:build_pip_package': invalid package name",
    ],
    "windows-line-ends": [
        "./configure: line 2: $'\\r': command not found",
        "/usr/bin/env: 'bash\\r': No such file or directory",
    ],
    "bazel-of-another-time": [
        "ERROR: /w/tensorflow/a.bzl:5:21: name 'cc_shared_library' is not defined",
        "Error in repository_rule: repository_rule() got unexpected keyword argument 'remotable'",
        "ERROR: /w/BUILD:1:1: //a:b: no such attribute 'exec_tools' in 'genrule' rule",
        "Error: no native function or rule 'cc_shared_library'",
    ],
    "output-base-unfit": [
        "ERROR: java.io.IOException: /h/.cache/bazel/a (Stale file handle)",
        "ERROR: java.io.IOException: /h/b/.nfs00000000012345 (Device or resource busy)",
    ],
    "link-loop": [
        "ERROR: infinite symlink expansion detected",
        "ERROR: /o/external/cuda_cudart/lib/lib64 (Too many levels of symbolic links)",
    ],
    "bazel-download-failed": [
        "2024/01/01 could not download Bazel: HTTP GET https://a.example/bazel failed with error 404",
    ],
    "cub-beside-thrust": [
        "thrust/system/cuda/config.h:78:2: error: #error The version of CUB in your include path is not "
        "compatible with this release of Thrust.",
    ],
    "clang-finds-no-cuda": [
        "clang-17: error: cannot find libdevice for sm_89; provide path to different CUDA installation "
        "via '--cuda-path'",
    ],
    "toolkits-mixed": [
        "nvlink fatal   : Input file 'a.o' newer than toolkit (122 vs 118)",
        "ptxas a.ptx, line 9; fatal   : Unsupported .version 8.5; current version is '8.2'",
        "device_dlink.cc:69:10: fatal error: fatbinary_section.h: No such file or directory",
        'cuda_toolkit.h:39:8: error: #error "CUDA compiler and CUDA toolkit headers are incompatible, '
        'please check your include paths"',
    ],
    "ptx-too-old-for-target": [
        "fatal error: error in backend: PTX version 8.5 does not support target 'sm_120'.",
    ],
    "kernel-generator-failed": [
        "E tf_to_kernel.cc:1] INTERNAL: Generating device code failed.",
    ],
    "nccl-for-jetson": [
        "nvlink error   : entry function '_Z8ncclKern' with max regcount of 80 calls function '_Z1f' "
        "with regcount of 92",
    ],
    "abseil-under-nvcc-11": [
        "absl/strings/internal/str_format/bind.h:172:1: error: parse error in template argument list",
    ],
    "mcpu-against-march": [
        "a.S:125: Error: selected processor does not support `fmla v20.8h,v16.8h,v0.h[0]'",
        "cc1: error: switch '-mcpu=neoverse-v1' conflicts with '-march=armv8.2-a+fp16' switch",
    ],
    "instructions-not-enabled": [
        "arm_neon.h:1:1: error: inlining failed in call to 'always_inline' 'uint8x16_t vaeseq_u8()': "
        "target specific option mismatch",
        "a.h:1:1: error: always_inline function '_mm256_fmadd_ps' requires target feature 'fma', but "
        "would be inlined",
    ],
    "neon-vector-conversion": [
        "a.h:1:1: error: cannot convert 'uint8x16_t {aka __vector(16) unsigned char}' to 'int8x16_t {aka x}'",
    ],
    "const-results-of-glibc": [
        "external/boringssl/src/crypto/internal.h:857:10: error: returning 'const void *' from a "
        "function with result type 'void *' discards qualifiers "
        "[-Werror,-Wincompatible-pointer-types-discards-qualifiers]",
    ],
    "glibc-too-new-for-source": [
        "failure_signal_handler.cc:139:32: error: no matching function for call to 'max(long int, int)'",
        "topology.c:45:10: fatal error: sys/sysctl.h: No such file or directory",
    ],
    "musl": [
        "stacktrace.h:27:10: fatal error: execinfo.h: No such file or directory",
        "a.cc:1:1: error: variable 'mallinfo info' has initializer but incomplete type",
    ],
    "c23-keywords": [
        "a.h:1:1: error: 'bool' cannot be defined via 'typedef'",
        "a.h:1:1: error: cannot use keyword 'false' as enumeration constant",
        "compiler.h:193:14: error: expected '{' before 'bool'",
    ],
    "gcc-options-to-clang": [
        "clang: error: unknown argument: '-pass-exit-codes'",
    ],
    "runtimes-mixed-in-link": [
        "ld.lld: error: undefined symbol: std::__throw_bad_array_new_length()",
        "/usr/bin/ld: libc.so.6: undefined reference to `_dl_audit_preinit@GLIBC_PRIVATE'",
    ],
    "c-library-files-missing": [
        "/usr/bin/ld: cannot find crt1.o: No such file or directory",
        "ld.lld: error: unable to find library -lgcc",
    ],
    "ccache-in-sandbox": [
        "ccache: error: Failed to create temporary file for /h/.ccache/tmp/a: Read-only file system",
        "/usr/bin/ccache: invalid option -- E",
    ],
    "argument-list-too-long": [
        "gcc: fatal error: cannot execute cc1plus: execv: Argument list too long",
    ],
    "msvc-library-mismatch": [
        "yvals_core.h(298): fatal error C1189: #error:  STL1001: Unexpected compiler version, expected "
        "MSVC 19.15 or newer.",
    ],
    "windows-program-comes-first": [
        "FIND: Parameter format not correct",
    ],
    "clang-cl-not-found": [
        "ERROR: C:/w/BUILD:1:1: Compiling a.cc failed: (Exit 1): clang_installation_error.bat failed: "
        "error executing command",
    ],
    "tool-lacks-symbol": [
        "gen: symbol lookup error: bazel-out/k8-opt/bin/gen: undefined symbol: _ZN10tensorflow2OpEv",
    ],
    "packer-run-by-hand": [
        "TypeError: 'NoneType' object is not iterable",
    ],
    "float128-under-nvcc": ['/usr/include/bits/floatn.h(86): error: identifier "__float128" is undefined'],
    "nvcc-10-1-protobuf": [
        "google/protobuf/map.h:490:29: error: cannot call member function 'bool Empty()' without object",
    ],
    "script-warns": [
        "script.py:124: SyntaxWarning: invalid escape sequence \\d\nRepository command failed",
    ],
    "rules-find-no-program": [
        "Error in execute: Argument 0 of execute is neither a path, label, nor string.",
    ],
    "system-library-rules": [
        "ERROR: /w/BUILD:8:1: no such target '@com_google_protobuf//:any_proto': target 'any_proto' not "
        "declared",
    ],
    "gcc-too-old": [
        "a.cc:93:10: error: could not convert 'dump_file' from 'std::unique_ptr<llvm::raw_fd_ostream>' "
        "to 'absl::lts_20220623::StatusOr<x>'",
    ],
    "static-library-without-pic": [
        "/usr/bin/ld: /usr/lib/libz.a(crc32.o): relocation R_X86_64_32 against `.rodata' can not be "
        "used; recompile with -fPIC",
    ],
}
BEFORE = {
    "packer-run-by-hand": "    for file in headers:",
    "argument-list-too-long": ACTION,
    "kernel-generator-failed": ACTION,
    "ptx-too-old-for-target": ACTION,
    "toolkits-mixed": ACTION,
    "triton-after-tensorflow": '  File "<frozen importlib._bootstrap>", line 1360 in _find_and_load',
    "h5py-too-new": "    config = json.loads(config.decode('utf-8'))",
    "python-patch-too-old": "    all_params = set(params)",
    "tensorflow-name-moved": "    from tensorflow.python.util import module_wrapper",
    "python-package-missing": ACTION,
    "bash-warns": ACTION + ": Repository command failed",
    "converter-and-keras-3": "    with keras_deps.get_call_context_function()().enter(",
}
CASES = [(kind, message) for kind, messages in MESSAGES.items() for message in messages]


@pytest.mark.parametrize(("kind", "message"), CASES)
def test_each_message_is_recognised(kind, message):
    before = ACTION if kind.startswith(("tool-", "program-")) else BEFORE.get(kind, "INFO: Found 1 target...")
    explanation = explain_text(f"{before}\n{message}\n")
    assert (explanation.kind, explanation.line_numbers) == (kind, (2,))


def test_every_pattern_has_a_message_above():
    def shown(sign):
        folded = (m.lower().replace("\u2018", "'").replace("\u2019", "'") for m in MESSAGES[sign.source.kind])
        return any(sign in signs_in(f"before\n{message.strip()}\nafter") for message in folded)

    assert [sign.text for sign in signs() if isinstance(sign.source, Failure) and not shown(sign)] == []


def test_ruling_signs_out_by_their_words_loses_none():
    for folded in (message.lower().strip() for _, message in CASES):
        assert signs_in(folded) == [sign for sign in signs() if sign.pattern.search(folded)]


def test_no_error_pattern_fires_inside_a_warning():
    advisory = {failure.kind for failure in catalogue().failure if failure.warnings}
    taken = [
        m
        for kind, m in CASES
        if kind not in advisory and explain_text(f"WARNING: {m}".replace("\n", " ")).recognised
    ]
    assert taken == []


def test_the_cause_quotes_what_the_log_names():
    explanation = explain_text(MESSAGES["cudnn-too-old"][0])
    assert "cuDNN 7.1.4 was loaded, and TensorFlow was compiled with 7.6.0." in explanation.cause
    assert "cudnnAlgorithmPerformance_t" in explain_text(MESSAGES["removed-api"][0]).cause
