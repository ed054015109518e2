genrule(
    name = "library",
    srcs = ["compile.sh", "kernel.cu", "//:hook.sh", "@configuration//:settings.sh", "@dependency//:factor.h"],
    outs = ["libminiature.so"],
    cmd = "bash $(location compile.sh) $(location @configuration//:settings.sh) $(location //:hook.sh) " +
          "$(location @dependency//:factor.h) $(location kernel.cu) $@",
    visibility = ["//visibility:public"],
)
