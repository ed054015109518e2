exports_files(["hook.sh"])
