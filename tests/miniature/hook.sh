# Runs inside the compile action. Tests replace it to make the build slow or fail.
